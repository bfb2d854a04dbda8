// How the driver turns a rule down.

#ifndef FLOWTIER_TESTS_NIC_REFUSE_H_
#define FLOWTIER_TESTS_NIC_REFUSE_H_

#include <linux/errno.h>
#include <linux/netlink.h>

// Gives the error to return. A macro, because the message must be a literal.
#define REFUSE(extack, message)          \
  ({                                     \
    NL_SET_ERR_MSG_MOD(extack, message); \
    -EOPNOTSUPP;                         \
  })

#endif  // FLOWTIER_TESTS_NIC_REFUSE_H_
