// The details of a connection: its marks and its first packet's tuple, along with dp_hash. Rules
// see them as metadata, and a stage that reads them has them in its key (see ft_details_key).

#ifndef FLOWTIER_DATAPATH_TRANSLATE_DETAILS_H_
#define FLOWTIER_DATAPATH_TRANSLATE_DETAILS_H_

#include "datapath/model/field.h"
#include "datapath/model/key.h"

namespace flowtier {

// Both work on masks too.
MetadataKey DetailsIn(const FlowKey& key);
FlowKey KeyWithDetails(const MetadataKey& details);

const MetadataKey& DetailBits();

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_DETAILS_H_
