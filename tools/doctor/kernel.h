// Checks the kernel, and this process's privileges.

#ifndef FLOWTIER_TOOLS_DOCTOR_KERNEL_H_
#define FLOWTIER_TOOLS_DOCTOR_KERNEL_H_

#include "flowtier/v1/switch.pb.h"
#include "tools/doctor/findings.h"

namespace flowtier::doctor {

// With a daemon's status, the tiers are as that has them.
void CheckKernel(const v1::GetStatusResponse* daemon, Findings& findings);

}  // namespace flowtier::doctor

#endif  // FLOWTIER_TOOLS_DOCTOR_KERNEL_H_
