// Holds each instruction set's kernels against the C library and plain loops. Buffers have their
// exact size, so that a sanitizer sees any access beyond them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "kernels/select.h"
#include "tfenv/cleanup.h"

namespace tfenv_core::kernels {
namespace {

template <typename Check>
void ForEachInstructionSet(Check check) {
  const std::string earlier = ActiveKernels().instruction_set;
  tfenv::Cleanup restore([&] { UseInstructionSet(earlier).IgnoreError(); });
  for (const std::string& name : InstructionSets()) {
    CAPTURE(name);
    REQUIRE(UseInstructionSet(name).ok());
    check(KernelsFor(DType::kFloat32));
  }
}

std::vector<float> SmallIntegers(int64_t count) {
  std::vector<float> values(static_cast<size_t>(count));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7919 % 11) - 5;
  return values;
}

double UlpError(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || std::isnan(actual)) return actual == rounded ? 0 : INFINITY;
  const float size = std::max(std::fabs(rounded), std::numeric_limits<float>::min());
  return std::fabs(actual - exact) / std::ldexp(1.0, std::ilogb(size) - 23);
}

TEST_CASE("elementary functions stay within their bounds over all of float32") {
  std::vector<float> x;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65521) {
    const auto word = static_cast<uint32_t>(bits);
    std::memcpy(&x.emplace_back(), &word, sizeof(word));
  }
  struct Function {
    Elementwise kernel;
    double (*exact)(double);
    double bound;
  };
  const Function functions[] = {{kExp, [](double v) { return std::exp(v); }, 1.5},
                                {kLog, [](double v) { return std::log(v); }, 1.5},
                                {kTanh, [](double v) { return std::tanh(v); }, 3},
                                {kSin, [](double v) { return std::sin(v); }, 3},
                                {kCos, [](double v) { return std::cos(v); }, 3},
                                {kFloor, [](double v) { return std::floor(v); }, 0}};
  ForEachInstructionSet([&](const TypedKernels& kernels) {
    for (const Function& function : functions) {
      CAPTURE(function.kernel);
      std::vector<float> y = x;
      const void* in_place = y.data();
      REQUIRE(!kernels.elementwise[function.kernel](&in_place, y.data(),
                                                    static_cast<int64_t>(y.size())));
      double worst = 0;
      for (size_t i = 0; i < x.size(); ++i)
        worst = std::max(worst, UlpError(y[i], function.exact(x[i])));
      CHECK(worst <= function.bound);
    }
  });
}

TEST_CASE("row reductions read each element of any length once") {
  ForEachInstructionSet([](const TypedKernels& kernels) {
    for (int64_t length : {1, 3, 8, 31, 32, 33, 255, 256, 300, 513, 8191, 8192, 8223, 20001}) {
      for (int64_t peak : {int64_t{0}, length / 4, length / 2, length - 1}) {
        CAPTURE(length);
        std::vector<float> x = SmallIntegers(length);
        x[static_cast<size_t>(peak)] = 99;
        float expected_sum = 0, sum, largest;
        for (float value : x) expected_sum += value;
        int64_t index;
        const Matrix row{x.data(), 1, length, length, 1};
        kernels.reduce_rows[kSum](row, &sum);
        kernels.reduce_rows[kMax](row, &largest);
        kernels.argmax_rows(row, &index);
        CHECK(sum == expected_sum);
        CHECK(largest == 99);
        CHECK(index == peak);
      }
    }
  });
}

TEST_CASE("matmul matches a plain loop, for either layout of either side") {
  ForEachInstructionSet([](const TypedKernels& kernels) {
    constexpr int64_t kRows = 13, kDepth = 259, kColumns = 75;
    const std::vector<float> a = SmallIntegers(kRows * kDepth),
                             b = SmallIntegers(kDepth * kColumns);
    std::vector<char> scratch(kMatmulDepth * 320);
    for (const Matrix& left :
         {Matrix{a.data(), kRows, kDepth, kDepth, 1}, Matrix{a.data(), kRows, kDepth, 1, kRows}}) {
      for (const Matrix& right : {Matrix{b.data(), kDepth, kColumns, kColumns, 1},
                                  Matrix{b.data(), kDepth, kColumns, 1, kDepth}}) {
        std::vector<float> actual(kRows * kColumns, NAN), expected(kRows * kColumns);
        kernels.matmul(left, right, actual.data(), kColumns, scratch.data());
        for (int64_t i = 0; i < kRows * kColumns; ++i) {
          for (int64_t k = 0; k < kDepth; ++k) {
            expected.data()[i] +=
                a.data()[i / kColumns * left.row_stride + k * left.column_stride] *
                b.data()[k * right.row_stride + i % kColumns * right.column_stride];
          }
        }
        CHECK(actual == expected);
      }
    }
  });
}

TEST_CASE("an unknown instruction set is refused and changes nothing") {
  const KernelTable* before = &ActiveKernels();
  CHECK(UseInstructionSet("mmx").code() == Code::kInvalidArgument);
  CHECK(&ActiveKernels() == before);
}

}  // namespace
}  // namespace tfenv_core::kernels
