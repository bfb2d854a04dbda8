#include "offload/ports/drivers.h"

#include <algorithm>
#include <iterator>

namespace flowtier {
namespace {

// Each fact names the function of Linux 6.12 that it rests on. MTUs are for pages of 4 KiB.
constexpr Driver kDrivers[] = {
    {
        .name = "ena",
        .xdp_queues = XdpQueues::kSpareHalf,  // ena_xdp_legal_queue_count
        .resets_link = true,                  // ena_xdp_set
        .xdp_mtu = 3498,                      // ena_xdp_allowed
    },
    {
        .name = "gve",
        .xdp_queues = XdpQueues::kSpareHalf,  // verify_xdp_configuration
        .resets_link = true,                  // gve_set_xdp
        .xdp_mtu = 2032,                      // verify_xdp_configuration
    },
    {
        .name = "hv_netvsc",
        .xdp_mtu = 3506,  // netvsc_xdp_set
    },
    {
        .name = "i40e",
        .xdp_queues = XdpQueues::kChannelOfCpu,  // i40e_xdp_xmit
        .resets_link = true,                     // i40e_xdp_setup
        .xdp_mtu = 3046,                         // i40e_max_vsi_frame_size
    },
    {
        .name = "ice",
        .resets_link = true,      // ice_xdp_setup_prog
        .xdp_mtu = 3046,          // ice_max_xdp_frame_size
        .uplink_sees_vfs = true,  // ice_run_xdp comes before ice_eswitch_get_target
        // ice_clean_xdp_irq_zc, ice_qp_dis
        .zero_copy_hazard = "ice takes the frames that XDP sends for the socket's own, which leaks "
                            "buffers, and drops the carrier for each socket",
    },
    {
        .name = "igb",
        .resets_link = true,       // igb_xdp_setup
        .xdp_mtu = 3046,           // igb_xdp_setup
        .splits_above_mtu = 1508,  // igb_set_rx_mode, igb_clean_rx_irq of Linux 7.3
    },
    {
        .name = "mlx5_core",
        .xdp_queues = XdpQueues::kChannelOfCpu,  // mlx5e_xdp_xmit
        .resets_link = true,                     // mlx5e_xdp_set
        .merging_hides_xdp = true,               // mlx5e_set_xdp_feature
    },
    {
        .name = "virtio_net",
        .xdp_queues = XdpQueues::kAddedPerCpu,  // virtnet_xdp_set, virtnet_xdp_get_sq
        .xdp_mtu = 3482,                        // xdp_linearize_page
        .needs_headroom = true,                 // __virtnet_xdp_xmit_one
        // virtnet_xsk_pool_enable, virtnet_rq_bind_xsk_pool
        .zero_copy_needs = "a device with VIRTIO_F_ACCESS_PLATFORM and VIRTIO_F_RING_RESET (in "
                           "QEMU, iommu_platform=on,queue_reset=on)",
    },
};

}  // namespace

const Driver* FindDriver(absl::string_view name) {
  const Driver* driver = std::ranges::find(kDrivers, name, &Driver::name);
  return driver == std::end(kDrivers) ? nullptr : driver;
}

}  // namespace flowtier
