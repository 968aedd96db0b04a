#include "platform/wtf8.h"

#include <doctest/doctest.h>

#include <random>
#include <string>

namespace tfenv_core::platform {
namespace {

TEST_CASE("WTF-8 is UTF-8 at the edges of every length") {
  const struct {
    std::string bytes;
    std::u16string units;
  } cases[] = {
      {"", {}},
      {std::string("a\0b", 3), {0x61, 0, 0x62}},
      {"\x7F", {0x7F}},
      {"\xC2\x80", {0x80}},
      {"\xDF\xBF", {0x7FF}},
      {"\xE0\xA0\x80", {0x800}},
      {"\xE7\x94\xB0\xE4\xB8\xAD", {0x7530, 0x4E2D}},
      {"\xEF\xBF\xBF", {0xFFFF}},
      {"\xF0\x90\x80\x80", {0xD800, 0xDC00}},
      {"\xF4\x8F\xBF\xBF", {0xDBFF, 0xDFFF}},
      // Lone surrogates, spelled as Python's "surrogatepass" does.
      {"\xED\xA0\x80", {0xD800}},
      {"\xED\xB0\x80\xED\xA0\x80x", {0xDC00, 0xD800, 0x78}},
  };
  for (const auto& text : cases) {
    CAPTURE(text.bytes);
    CHECK(IsWtf8(text.bytes));
    CHECK((Wtf8ToUtf16(text.bytes) == text.units));
    CHECK(Utf16ToWtf8(text.units) == text.bytes);
  }
}

TEST_CASE("bytes that are not WTF-8 are replaced one by one and swallow nothing after them") {
  for (const std::string bytes : {"\x80", "\xFF", "\xC3", "\xE7\x94", "\xC0\x80", "\xC0\xAF",
                                  "\xE0\x80\xAF", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80"}) {
    CAPTURE(bytes);
    const std::u16string replaced(bytes.size(), char16_t{0xFFFD});
    CHECK_FALSE(IsWtf8(bytes));
    CHECK((Wtf8ToUtf16(bytes) == replaced));
    CHECK((Wtf8ToUtf16(bytes + "/") == replaced + u"/"));
  }
}

TEST_CASE("any Windows name survives the trip through WTF-8") {
  std::mt19937 random(8);
  for (int round = 0; round < 5000; ++round) {
    std::u16string name;
    for (int i = 0; i < 6; ++i) {
      const auto unit = random() % 2 ? 0xD800 + random() % 0x800 : random() >> random() % 32;
      name.push_back(static_cast<char16_t>(unit));
    }
    REQUIRE((Wtf8ToUtf16(Utf16ToWtf8(name)) == name));
  }
}

}  // namespace
}  // namespace tfenv_core::platform
