#pragma once

namespace blockwave {

// The integers from `begin` up to, but not including, `end`.
struct Range {
  int begin, end;
};

}  // namespace blockwave
