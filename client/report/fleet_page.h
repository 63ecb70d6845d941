#pragma once

#include "client/report/html.h"
#include "server/fleet_view.h"

namespace tunesmith {

// A whole document, which reloads itself.
Html FleetPage(const FleetView& view, bool may_sign_in);

}  // namespace tunesmith
