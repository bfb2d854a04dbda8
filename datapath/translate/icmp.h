// What translation needs from within an ICMP message: neighbour discovery's fields, a query's
// identifier, and the packet that an error quotes. A "body" is the message from kIcmpBodyAt on.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_ICMP_H_
#define FLOWTIER_DATAPATH_TRANSLATE_ICMP_H_

#include <optional>
#include <string>

#include "absl/types/span.h"
#include "datapath/conntrack/connection.h"
#include "datapath/model/field.h"

namespace flowtier {

// As much of it as anything here looks at. The message must have its 8-byte header.
std::string IcmpBodyOf(absl::Span<const uint8_t> message);

// All stay zero if the options are malformed.
void ReadDiscovery(const std::string& body, MetadataKey& metadata);

// Does nothing if the message lacks the field.
void WriteDiscovery(Field field, const MetadataKey& metadata, std::string& body);

// Gives a request or reply the identifier of its tuple.
void WriteQuery(uint8_t type, const Tuple& tuple, std::string& body);

// Unset if too little is quoted to tell. Its zone is zero.
std::optional<Tuple> ReadQuote(const std::string& body, bool ipv6);

// ReadQuote must have succeeded. It keeps the quoted checksums right.
void WriteQuote(const Tuple& tuple, std::string& body);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_ICMP_H_
