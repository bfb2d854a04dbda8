// How the driver turns a rule down.

#ifndef FLOWTIER_TESTS_NIC_REFUSE_H_
#define FLOWTIER_TESTS_NIC_REFUSE_H_

#include <linux/errno.h>
#include <linux/netlink.h>

// Both give the error to return. Macros, because the message must be a literal.
#define REFUSE_AS(error, extack, message) \
  ({                                      \
    NL_SET_ERR_MSG_MOD(extack, message);  \
    (error);                              \
  })
#define REFUSE(extack, message) REFUSE_AS(-EOPNOTSUPP, extack, message)

#endif  // FLOWTIER_TESTS_NIC_REFUSE_H_
