#include "tools/common/json.h"

#include <nlohmann/json.hpp>

#include "support/format.h"

namespace lmc {
namespace {

std::string encode(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

JsonObject& JsonObject::add(std::string_view key, int64_t value) {
  return add_encoded(key, encode(value));
}

JsonObject& JsonObject::add(std::string_view key, double value) {
  return add_encoded(key, encode(value));
}

JsonObject& JsonObject::add(std::string_view key, std::string_view value) {
  return add_encoded(key, encode(value));
}

JsonObject& JsonObject::add(std::string_view key, const std::vector<JsonObject>& value) {
  return add_encoded(key, strf("[{}]", join(value, ", ")));
}

JsonObject& JsonObject::add_encoded(std::string_view key, std::string_view value) {
  members_.push_back(strf("{}: {}", encode(key), value));
  return *this;
}

std::string to_string(const JsonObject& object) {
  return strf("{{{}}}", join(object.members_, ", "));
}

}  // namespace lmc
