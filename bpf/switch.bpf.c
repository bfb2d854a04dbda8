// All of the switch's kernel programs, in one object so that they share its maps.

#include "bpf/redirect_errors.h"
#include "bpf/tc_hook.h"
#include "bpf/tunnel_errors.h"
#include "bpf/xdp_hook.h"

// The kernel lets only programs with a GPL-compatible licence read its structures.
char ft_license[] SEC("license") = "Dual BSD/GPL";
