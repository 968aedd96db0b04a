// A strip of the right matrix is packed into panels that stay in the L2 cache. A few rows of the
// left matrix then meet one panel after another, with their tile of the result in registers.
#include <string.h>

#include "kernels/table.h"
#include "kernels/vec.h"

namespace tfenv_core::kernels::TFENV_ISA {
namespace {

// Twelve sums, two vectors of the panel and a broadcast value fill sixteen registers.
constexpr int kTileRows = 6;
template <typename T>
constexpr int kPanelWidth = 2 * Vec<T>::kLanes;

template <typename T>
struct Tile {
  const T* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const T* panel;
  int64_t panel_stride;
  int64_t depth;
  T* output;
  int64_t output_stride;
  bool accumulates;
};

template <typename T>
struct RowSums {
  TFENV_INLINE void Add(Vec<T> factor, Vec<T> panel_low, Vec<T> panel_high) {
    low = MulAdd(factor, panel_low, low);
    high = MulAdd(factor, panel_high, high);
  }

  TFENV_INLINE void Write(T* output, bool accumulates) const {
    T* upper = output + Vec<T>::kLanes;
    (accumulates ? low + Vec<T>::Load(output) : low).Store(output);
    (accumulates ? high + Vec<T>::Load(upper) : high).Store(upper);
  }

  Vec<T> low = T(0);
  Vec<T> high = T(0);
};

// The folds unroll the rows, which keeps the sums in registers with every compiler.
template <typename T, int... kRow>
void MultiplyTile(const Tile<T>& tile) {
  RowSums<T> sums[sizeof...(kRow)];
  const T* const rows[] = {tile.left + kRow * tile.left_row_stride...};
  const int64_t left_step = tile.left_depth_stride;
  const int64_t panel_step = tile.panel_stride;
  const T* const panel = tile.panel;
  int64_t in_left = 0, in_panel = 0;
  for (int64_t remaining = tile.depth; remaining > 0; --remaining) {
    const Vec<T> low = Vec<T>::Load(panel + in_panel);
    const Vec<T> high = Vec<T>::Load(panel + in_panel + Vec<T>::kLanes);
    (sums[kRow].Add(rows[kRow][in_left], low, high), ...);
    in_left += left_step;
    in_panel += panel_step;
  }
  T* const output = tile.output;
  const int64_t output_stride = tile.output_stride;
  const bool accumulates = tile.accumulates;
  (sums[kRow].Write(output + kRow * output_stride, accumulates), ...);
}

template <typename T>
void MultiplyRows(const Tile<T>& tile, int64_t rows) {
  static constexpr void (*kByRows[kTileRows])(const Tile<T>&) = {MultiplyTile<T, 0>,
                                                                 MultiplyTile<T, 0, 1>,
                                                                 MultiplyTile<T, 0, 1, 2>,
                                                                 MultiplyTile<T, 0, 1, 2, 3>,
                                                                 MultiplyTile<T, 0, 1, 2, 3, 4>,
                                                                 MultiplyTile<T, 0, 1, 2, 3, 4, 5>};
  kByRows[rows - 1](tile);
}

// For the last panel, which is wider than what is left of the output.
template <typename T>
void MultiplyNarrowRows(Tile<T> tile, int64_t rows, int64_t columns) {
  T whole[kTileRows * kPanelWidth<T>];
  const Tile<T> wanted = tile;
  tile.output = whole;
  tile.output_stride = kPanelWidth<T>;
  tile.accumulates = false;
  MultiplyRows(tile, rows);
  for (int64_t row = 0; row < rows; ++row) {
    T* output = wanted.output + row * wanted.output_stride;
    const T* sums = whole + row * kPanelWidth<T>;
    for (int64_t i = 0; i < columns; ++i)
      output[i] = wanted.accumulates ? sums[i] + output[i] : sums[i];
  }
}

template <typename T>
Matrix Part(const Matrix& whole, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  return {static_cast<const T*>(whole.data) + row * whole.row_stride + column * whole.column_stride,
          Least(rows, whole.rows - row), Least(columns, whole.columns - column), whole.row_stride,
          whole.column_stride};
}

// Packs the columns from `first` on. The last panel is padded with zeros.
template <typename T>
void PackPanels(const Matrix& strip, int64_t first, T* panels) {
  constexpr int kWidth = kPanelWidth<T>;
  constexpr int64_t kRowsAtOnce = 16;
  const int64_t depth = strip.rows, step = strip.column_stride, row_stride = strip.row_stride;
  for (int64_t top = 0; top < depth; top += kRowsAtOnce) {
    const int64_t bottom = Least(top + kRowsAtOnce, depth);
    for (int64_t column = first; column < strip.columns; column += kWidth) {
      const int64_t width = Least(kWidth, strip.columns - column);
      for (int64_t row = top; row < bottom; ++row) {
        const T* from = static_cast<const T*>(strip.data) + row * row_stride + column * step;
        T* to = panels + column * depth + row * kWidth;
        if (width == kWidth && step == 1) {
          Vec<T>::Load(from).Store(to);
          Vec<T>::Load(from + kWidth / 2).Store(to + kWidth / 2);
        } else {
          Vec<T>(T(0)).Store(to);
          Vec<T>(T(0)).Store(to + kWidth / 2);
          for (int64_t i = 0; i < width; ++i) to[i] = from[i * step];
        }
      }
    }
  }
}

// `left` is at most kMatmulDepth wide, and `strip` at most kMatmulStripBytes.
template <typename T>
void MultiplyStrip(const Matrix& left, const Matrix& strip, T* output, int64_t output_stride,
                   bool accumulates, T* panels) {
  constexpr int kWidth = kPanelWidth<T>;
  const int64_t depth = strip.rows;
  // Packing does not pay for panels that are used once, or that fit the L1 cache as they lie.
  const bool is_compact = strip.row_stride >= 0 && strip.row_stride * depth <= 4096;
  const bool reads_in_place = strip.column_stride == 1 && (left.rows <= kTileRows || is_compact);
  const int64_t first_packed = reads_in_place ? strip.columns / kWidth * kWidth : 0;
  PackPanels(strip, first_packed, panels);

  const bool packs_left = left.column_stride != 1 && strip.columns > 4 * kWidth;
  T packed_left[kTileRows * kMatmulDepth];
  for (int64_t row = 0; row < left.rows; row += kTileRows) {
    const int64_t rows = Least(kTileRows, left.rows - row);
    Tile<T> tile;
    tile.left = static_cast<const T*>(left.data) + row * left.row_stride;
    tile.left_row_stride = left.row_stride;
    tile.left_depth_stride = left.column_stride;
    tile.depth = depth;
    tile.output_stride = output_stride;
    tile.accumulates = accumulates;
    if (packs_left) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < rows; ++i) {
          packed_left[k * kTileRows + i] = tile.left[i * left.row_stride + k * left.column_stride];
        }
      }
      tile.left = packed_left;
      tile.left_row_stride = 1;
      tile.left_depth_stride = kTileRows;
    }
    for (int64_t column = 0; column < strip.columns; column += kWidth) {
      const bool is_packed = column >= first_packed;
      tile.panel = is_packed ? panels + column * depth : static_cast<const T*>(strip.data) + column;
      tile.panel_stride = is_packed ? kWidth : strip.row_stride;
      tile.output = output + row * output_stride + column;
      if (column + kWidth <= strip.columns) {
        MultiplyRows(tile, rows);
      } else {
        MultiplyNarrowRows(tile, rows, strip.columns - column);
      }
    }
  }
}

template <typename T>
void MultiplyFloats(const Matrix& left, const Matrix& right, void* output, int64_t output_stride,
                    void* scratch) {
  constexpr int64_t kStripWidth = kMatmulStripBytes / sizeof(T);
  for (int64_t column = 0; column < right.columns; column += kStripWidth) {
    for (int64_t k = 0; k < right.rows; k += kMatmulDepth) {
      MultiplyStrip(Part<T>(left, 0, left.rows, k, kMatmulDepth),
                    Part<T>(right, k, kMatmulDepth, column, kStripWidth),
                    static_cast<T*>(output) + column, output_stride, k > 0,
                    static_cast<T*>(scratch));
    }
  }
}

template <typename T>
T Dot(const T* a, const T* b, int64_t count) {
  using V = Vec<T>;
  constexpr int kLanes = V::kLanes;
  constexpr int64_t kBlock = 4096;
  double total = 0;
  int64_t i = 0;
  while (i + 4 * kLanes <= count) {
    V sums[4] = {T(0), T(0), T(0), T(0)};
    for (const int64_t stop = Least(i + kBlock, count); i + 4 * kLanes <= stop; i += 4 * kLanes) {
      for (int j = 0; j < 4; ++j) {
        sums[j] = MulAdd(V::Load(a + i + j * kLanes), V::Load(b + i + j * kLanes), sums[j]);
      }
    }
    T lanes[kLanes];
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).Store(lanes);
    for (T lane : lanes) total += lane;
  }
  for (; i < count; ++i) total += a[i] * b[i];
  return static_cast<T>(total);
}

template <typename T>
void MultiplyByVector(const Matrix& left, const Matrix& right, void* output, int64_t output_stride,
                      void*) {
  for (int64_t row = 0; row < left.rows; ++row) {
    static_cast<T*>(output)[row * output_stride] =
        Dot(static_cast<const T*>(left.data) + row * left.row_stride,
            static_cast<const T*>(right.data), left.columns);
  }
}

// Reads the matrix along its rows, where tiles would walk down its columns.
template <typename T>
void MultiplyVectorBy(const Matrix& left, const Matrix& right, void* output, int64_t, void*) {
  const int64_t columns = right.columns, stride = right.row_stride;
  const T* factors = static_cast<const T*>(left.data);
  const int64_t step = left.column_stride;
  double sums[kMaxReducedColumns];
  for (int64_t i = 0; i < columns; ++i) sums[i] = 0;
  int64_t k = 0;
  for (; k + 4 <= right.rows; k += 4) {
    const T *a = static_cast<const T*>(right.data) + k * stride, *b = a + stride, *c = b + stride,
            *d = c + stride;
    const T p = factors[k * step], q = factors[(k + 1) * step];
    const T r = factors[(k + 2) * step], s = factors[(k + 3) * step];
    for (int64_t i = 0; i < columns; ++i) sums[i] += (p * a[i] + q * b[i]) + (r * c[i] + s * d[i]);
  }
  for (; k < right.rows; ++k) {
    const T* row = static_cast<const T*>(right.data) + k * stride;
    for (int64_t i = 0; i < columns; ++i) sums[i] += factors[k * step] * row[i];
  }
  for (int64_t i = 0; i < columns; ++i) static_cast<T*>(output)[i] = static_cast<T>(sums[i]);
}

template <typename T>
void MultiplyIntegers(const Matrix& left, const Matrix& right, void* output, int64_t output_stride,
                      void*) {
  using W = Wrapping<T>;
  const int64_t columns = right.columns, step = right.column_stride;
  for (int64_t row = 0; row < left.rows; ++row) {
    T* sums = static_cast<T*>(output) + row * output_stride;
    memset(sums, 0, static_cast<size_t>(columns) * sizeof(T));
    for (int64_t k = 0; k < left.columns; ++k) {
      const W factor =
          W(static_cast<const T*>(left.data)[row * left.row_stride + k * left.column_stride]);
      const T* terms = static_cast<const T*>(right.data) + k * right.row_stride;
      for (int64_t i = 0; i < columns; ++i) sums[i] = T(W(sums[i]) + factor * W(terms[i * step]));
    }
  }
}

}  // namespace

void AddMatmulKernels(KernelTable* table) {
  Row(table, DType::kUint8)->matmul = MultiplyIntegers<uint8_t>;
  Row(table, DType::kInt32)->matmul = MultiplyIntegers<int32_t>;
  Row(table, DType::kInt64)->matmul = MultiplyIntegers<int64_t>;
  Row(table, DType::kFloat32)->matmul = MultiplyFloats<float>;
  Row(table, DType::kFloat64)->matmul = MultiplyFloats<double>;
  Row(table, DType::kFloat32)->matvec = MultiplyByVector<float>;
  Row(table, DType::kFloat64)->matvec = MultiplyByVector<double>;
  Row(table, DType::kFloat32)->vecmat = MultiplyVectorBy<float>;
  Row(table, DType::kFloat64)->vecmat = MultiplyVectorBy<double>;
}

}  // namespace tfenv_core::kernels::TFENV_ISA
