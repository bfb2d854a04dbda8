// Client: follows Open vSwitch's database as ovs-vswitchd does. While the database is away, the
// switch and its OpenFlow connections go on as they are.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_CLIENT_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_CLIENT_H_

#include <filesystem>
#include <functional>

#include "controller/frontend/ovsdb/report.h"

namespace flowtier::ovsdb {

class Client {
 public:
  // `configured` is called whenever the switch has caught up with the database.
  Client(Switch& the_switch, std::filesystem::path run_directory, std::function<void()> configured)
      : switch_(the_switch),
        reconciler_(the_switch, std::move(run_directory)),
        configured_(std::move(configured)) {}

  // One connection at a time. Returns why it has ended.
  absl::Status Serve(Stream& stream);

 private:
  class Connection;

  void Log(LogLines lines);

  Switch& switch_;
  Reconciler reconciler_;
  const std::function<void()> configured_;
  LogLines logged_;
};

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_CLIENT_H_
