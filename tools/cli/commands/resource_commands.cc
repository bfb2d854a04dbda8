// `flowtier group`, `meter`, `zone`, `mirror` and `export`.

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

v1::ResourceSelector Selector(const Context& context, ResourceKind kind) {
  v1::ResourceSelector selector;
  selector.set_kind(EncodeKind(kind));
  if (Describe(kind).in_bridge) selector.set_bridge(context.bridge());
  return selector;
}

// As a comment, so that the list loads.
std::string Statistics(ResourceKind kind, const v1::ResourceState& state) {
  switch (kind) {
    case ResourceKind::kZone:
      return absl::StrCat("connections=", state.connections());
    case ResourceKind::kMeter:
      return absl::StrCat("passed=", state.passed(), ", dropped=", state.dropped());
    case ResourceKind::kMirror:
      return absl::StrCat("n_packets=", state.mirrored().packets(),
                          ", n_bytes=", state.mirrored().bytes());
    case ResourceKind::kExport:
      return absl::StrCat("samples=", state.samples(), ", lost=", state.lost_samples(),
                          state.error().empty() ? "" : ", ", state.error());
    case ResourceKind::kGroup:
      break;
  }
  const auto packets = [](std::string* out, const v1::Counters& counters) {
    absl::StrAppend(out, counters.packets());
  };
  return "n_packets=" + absl::StrJoin(state.buckets(), "+", packets);
}

}  // namespace

absl::Status AddResource(const Context& context, ResourceKind kind, const std::string& text) {
  ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
  ASSIGN_OR_RETURN(const ResourceSpec spec, ParseResource(kind, text, ports));
  v1::WriteRequest request = context.NewWrite();
  *request.add_updates()->mutable_upsert() = EncodeResource(spec, context.bridge());
  return context.Show(context.Write(request), PrintChanges);
}

absl::Status DeleteResources(const Context& context, ResourceKind kind, const std::string& id,
                             bool all) {
  v1::WriteRequest request = context.NewWrite();
  v1::Update& update = *request.add_updates();
  uint32_t number = 0;
  if (all) {
    *update.mutable_delete_selected()->mutable_resources() = Selector(context, kind);
  } else if (!absl::SimpleAtoi(id.substr(id.find('=') + 1), &number)) {
    return absl::InvalidArgumentError(
        absl::StrCat("give the ", ResourceName(kind), "'s number, or --all for all"));
  } else {
    *update.mutable_delete_() = EncodeRef({kind, context.bridge(), number});
  }
  return context.Show(context.Write(request), [](const v1::WriteResponse& reply) {
    PrintLine(absl::StrCat(reply.removed(), " removed"));
  });
}

absl::Status ListResources(const Context& context, ResourceKind kind) {
  v1::ListResourcesRequest request;
  request.set_owner(context.listed_owner());
  *request.mutable_selector() = Selector(context, kind);
  ASSIGN_OR_RETURN(const v1::ListResourcesResponse reply, context.client.ListResources(request));
  if (context.flags.json) return PrintJson(reply);
  for (const v1::ResourceState& state : reply.resources()) {
    ASSIGN_OR_RETURN(const std::string text, ResourceText(state));
    PrintLine(absl::StrCat(text, "  # ", Statistics(kind, state)));
  }
  return absl::OkStatus();
}

absl::Status LoadResources(const Context& context, ResourceKind kind, const std::string& path,
                           LoadFlags flags) {
  const std::string file_name = path == "-" ? "<stdin>" : path;
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
  ASSIGN_OR_RETURN(const std::vector<ResourceLine> lines,
                   ParseResourceFile(kind, text, file_name, ports));
  v1::WriteRequest request = context.NewWrite();
  request.set_validate_only(flags.dry_run);
  if (flags.replace) request.mutable_reconcile()->add_kinds(EncodeKind(kind));
  if (flags.replace && Describe(kind).in_bridge)
    request.mutable_reconcile()->add_bridges(context.bridge());
  for (const ResourceLine& line : lines)
    *request.add_updates()->mutable_upsert() = EncodeResource(line.spec, context.bridge());
  const absl::StatusOr<v1::WriteResponse> reply = context.Write(request);
  if (const auto index = ErrorIndex(reply.status()); index && *index < lines.size()) {
    return WithContext(reply.status(), absl::StrCat(file_name, ":", lines[*index].line));
  }
  return context.Show(
      reply, [&](const v1::WriteResponse& changes) { PrintLoaded(changes, flags.dry_run); });
}

}  // namespace flowtier::cli
