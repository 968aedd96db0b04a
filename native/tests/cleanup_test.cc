#include "tfenv/cleanup.h"

#include <doctest/doctest.h>

#include <functional>
#include <memory>
#include <string>

namespace {

using Guard = tfenv::Cleanup<std::function<void()>>;

TEST_CASE("Cleanup runs once, however often it is moved") {
  int runs = 0;
  {
    tfenv::Cleanup first([&runs, move_only = std::make_unique<int>(1)] { runs += *move_only; });
    auto second = std::move(first);
    CHECK(first.is_released());
    CHECK_FALSE(second.is_released());
    first = std::move(second);
    CHECK(runs == 0);
  }
  CHECK(runs == 1);
}

TEST_CASE("Cleanup that is released does nothing, and hands back its action") {
  int runs = 0;
  std::optional<std::function<void()>> action;
  {
    Guard guard([&] { ++runs; });
    action = guard.Release();
    CHECK_FALSE(guard.Release().has_value());
  }
  CHECK(runs == 0);
  (*action)();
  CHECK(runs == 1);
}

TEST_CASE("Cleanup runs the old action on assignment, but not on self-assignment") {
  std::string order;
  {
    Guard guard([&] { order += "old "; });
    Guard& same = guard;
    guard = std::move(same);
    CHECK(order.empty());
    guard = Guard([&] { order += "new"; });
    CHECK(order == "old ");
  }
  CHECK(order == "old new");
}

}  // namespace
