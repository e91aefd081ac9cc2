// Copies between strided planes of elements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace naiad {

constexpr int64_t kShortRowBytes = 128;

struct Plane {
  char* data;
  int64_t row_stride, column_stride;  // In bytes.

  char* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Plane from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Plane transposed() const { return {data, column_stride, row_stride}; }
};

// Calls `body` with a zero of the unsigned type that is `bytes` wide.
template <typename Body>
auto with_element(int64_t bytes, Body body) {
  switch (bytes) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    default:
      return body(uint64_t{});
  }
}

// The widest vector that every supported processor has.
template <typename T>
struct Lanes {
  static constexpr int kCount = 16 / sizeof(T);
  typedef T Vector __attribute__((vector_size(16)));

  template <int kFrom, size_t... kLane>
  static Vector zip(Vector a, Vector b, std::index_sequence<kLane...>) {
    return Vector{(kLane % 2 ? b : a)[kFrom + kLane / 2]...};
  }

  // Zipping row i with row i + n/2, log2(n) times over, transposes an n x n square.
  static void transpose(Plane to, Plane from) {
    Vector rows[kCount], zipped[kCount];
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) std::memcpy(&rows[i], from.at(i, 0), 16);
#pragma GCC unroll 4
    for (int round = 1; round < kCount; round *= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kCount / 2; ++i) {
        const auto lanes = std::make_index_sequence<kCount>();
        zipped[2 * i] = zip<0>(rows[i], rows[i + kCount / 2], lanes);
        zipped[2 * i + 1] = zip<kCount / 2>(rows[i], rows[i + kCount / 2], lanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) std::memcpy(to.at(i, 0), &rows[i], 16);
  }
};

// Covers each row of `bytes` with pieces of one constant size, of which the last may overlap the
// one before. Short rows then need no call, no loop over single elements and no changing branch.
template <typename T, int64_t kPiece = 64, typename Body>
[[gnu::always_inline]] inline void each_piece(int64_t rows, int64_t bytes, Body body) {
  if (bytes < kPiece) {
    if constexpr (kPiece > sizeof(T)) each_piece<T, kPiece / 2>(rows, bytes, body);
    return;
  }
  const std::integral_constant<size_t, kPiece> piece;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t offset = 0; offset < bytes - kPiece; offset += kPiece) body(row, offset, piece);
    body(row, bytes - kPiece, piece);
  }
}

// The rows of `to` are contiguous.
template <typename T>
void fill(Plane to, int64_t rows, int64_t columns, T value) {
  const auto repeated = typename Lanes<T>::Vector{} + value;
  each_piece<T>(rows, columns * sizeof(T), [=](int64_t row, int64_t offset, auto piece) {
    constexpr size_t kPiece = decltype(piece)::value, kStep = std::min(kPiece, sizeof repeated);
#pragma GCC unroll 4
    for (size_t i = 0; i < kPiece; i += kStep) {
      std::memcpy(to.at(row, 0) + offset + i, &repeated, kStep);
    }
  });
}

// The rows of both are contiguous. The C library's wider moves pay only for long ones.
template <typename T>
void copy_rows(Plane to, Plane from, int64_t rows, int64_t bytes) {
  if (bytes > kShortRowBytes) {
    for (int64_t row = 0; row < rows; ++row) std::memcpy(to.at(row, 0), from.at(row, 0), bytes);
    return;
  }
  each_piece<T>(rows, bytes, [=](int64_t row, int64_t offset, auto piece) {
    std::memcpy(to.at(row, 0) + offset, from.at(row, 0) + offset, piece);
  });
}

// It goes down a few columns at a time, so that a line of either side is used up before it is lost.
template <typename T>
void copy_elements(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int kStrip = 8;
  int64_t column = 0;
  for (; column + kStrip <= columns; column += kStrip) {
    for (int64_t row = 0; row < rows; ++row) {
      const Plane target = to.from(row, column), source = from.from(row, column);
#pragma GCC unroll 8
      for (int j = 0; j < kStrip; ++j) std::memcpy(target.at(0, j), source.at(0, j), sizeof(T));
    }
  }
  for (; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to.at(row, column), from.at(row, column), sizeof(T));
    }
  }
}

// As `copy_crosswise`, for a plane that is too narrow for its blocks.
template <typename T>
void copy_squares(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int kStep = Lanes<T>::kCount;
  const int64_t whole_rows = rows / kStep * kStep, whole_columns = columns / kStep * kStep;
  for (int64_t column = 0; whole_rows && column < whole_columns; column += kStep) {
    for (int64_t row = 0; row < whole_rows; row += kStep) {
      Lanes<T>::transpose(to.from(row, column), from.from(row, column).transposed());
    }
  }
  copy_elements<T>(to.from(whole_rows, 0), from.from(whole_rows, 0), rows - whole_rows, columns);
  copy_elements<T>(to.from(0, whole_columns), from.from(0, whole_columns), whole_rows,
                   columns - whole_columns);
}

// `to` is contiguous along rows and `from` along columns. Each 16 x 16 block passes through a
// small buffer, so that both sides see whole cache lines even when their strides collide in L1.
template <typename T>
void copy_crosswise(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int kBlock = 16, kStep = Lanes<T>::kCount;
  const int64_t whole_rows = rows / kBlock * kBlock, whole_columns = columns / kBlock * kBlock;
  alignas(64) T block[kBlock][kBlock];
  const Plane buffer{reinterpret_cast<char*>(block), sizeof block[0], sizeof(T)};
  for (int64_t column = 0; column < whole_columns; column += kBlock) {
    for (int64_t row = 0; row < whole_rows; row += kBlock) {
      const Plane source{from.at(row, column), from.column_stride, sizeof(T)};
      for (int j = 0; j < kBlock; j += kStep) {
#pragma GCC unroll 4
        for (int i = 0; i < kBlock; i += kStep) {
          Lanes<T>::transpose(buffer.from(i, j), source.from(j, i));
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kBlock; ++i) {
        std::memcpy(to.at(row + i, column), block[i], sizeof block[i]);
      }
    }
  }
  if (whole_rows < rows) {
    copy_squares<T>(to.from(whole_rows, 0), from.from(whole_rows, 0), rows - whole_rows, columns);
  }
  copy_squares<T>(to.from(0, whole_columns), from.from(0, whole_columns), whole_rows,
                  columns - whole_columns);
}

template <typename T>
void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  if (to.column_stride == kSize && from.column_stride == kSize) {
    copy_rows<T>(to, from, rows, columns * kSize);
  } else if (to.column_stride == kSize && from.column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      T value;
      std::memcpy(&value, from.at(row, 0), kSize);
      fill<T>(to.from(row, 0), 1, columns, value);
    }
  } else if (to.column_stride == kSize && from.row_stride == kSize) {
    copy_crosswise<T>(to, from, rows, columns);
  } else if (to.row_stride == kSize && from.column_stride == kSize) {
    copy_crosswise<T>(to.transposed(), from.transposed(), columns, rows);
  } else {
    copy_elements<T>(to, from, rows, columns);
  }
}

}  // namespace naiad
