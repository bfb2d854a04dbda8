#include "datapath/translate/details.h"

#include <cstddef>
#include <cstring>

namespace flowtier {
namespace {

constexpr struct {
  Field field;
  size_t in_key;
} kDetails[] = {{Field::kCtMark, offsetof(ft_key, ct_mark)},
                {Field::kCtLabel, offsetof(ft_key, details_label)},
                {Field::kCtIpv4Src, offsetof(ft_key, ipv4_src)},
                {Field::kCtIpv4Dst, offsetof(ft_key, ipv4_dst)},
                {Field::kCtIpv6Src, offsetof(ft_key, ipv6_src)},
                {Field::kCtIpv6Dst, offsetof(ft_key, ipv6_dst)},
                {Field::kCtIpProto, offsetof(ft_key, ip_proto)},
                {Field::kCtTpSrc, offsetof(ft_key, tp_src)},
                {Field::kCtTpDst, offsetof(ft_key, tp_dst)},
                {Field::kDpHash, offsetof(ft_key, details_hash)}};
static_assert(CountFields([](const FieldInfo& field) {
                return field.category == Category::kConnection;
              }) == 11,
              "give a new field of connections its place here, and in ft_details_key");

}  // namespace

MetadataKey DetailsIn(const FlowKey& key) {
  MetadataKey details;
  for (const auto [id, in_key] : kDetails) {
    std::memcpy(reinterpret_cast<char*>(details.words) + Describe(id).offset,
                reinterpret_cast<const char*>(key.words) + in_key, Describe(id).size);
  }
  return details;
}

FlowKey KeyWithDetails(const MetadataKey& details) {
  FlowKey key;
  for (const auto [id, in_key] : kDetails) {
    std::memcpy(reinterpret_cast<char*>(key.words) + in_key,
                reinterpret_cast<const char*>(details.words) + Describe(id).offset,
                Describe(id).size);
  }
  return key;
}

const MetadataKey& DetailBits() {
  static const MetadataKey kBits = DetailsIn(~FlowKey());
  return kBits;
}

}  // namespace flowtier
