// The number formats that registers hold, and exact conversions between them.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

namespace naiad::sim {

using Word = std::uint64_t;

enum class Rounding : std::uint8_t { NearestEven, NearestAway, Zero, Down, Up };

// A scalar type, or `count` of them packed into one register with the first in the low bits.
struct Type {
  enum Kind : std::uint8_t { Unsigned, Signed, Float };
  Kind kind = Unsigned;
  int bits = 64;
  int count = 1;
  int exponent_bits = 0;
  int fraction_bits = 0;  // tf32 has fewer than fit: its low bits are ignored
  bool has_infinity = true;
  bool has_nan = true;         // in the largest magnitudes
  bool unsigned_zero = false;  // the bias is one more, and the bits of -0 are the only NaN

  // Reads "u8", "s24", "f32", "bf16x2", "e4m3", "e5m2fnuz", ...
  static Type parse(const std::string& name);

  int bytes() const { return bits * count / 8; }
  Word truncate(Word value) const { return value << (64 - bits) >> (64 - bits); }
  // Bits above a register's type are unspecified, so whatever reads one extends it first.
  Word extend(Word value) const {
    if (kind != Signed) return truncate(value);
    return Word(std::int64_t(value << (64 - bits)) >> (64 - bits));
  }
  Word element(Word packed, int index) const { return truncate(packed >> (index * bits)); }
  Word sign_bit() const { return Word(1) << (bits - 1); }
};

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

double decode_narrow(const Type& type, Word bits);

inline double decode(const Type& type, Word bits) {
  if (type.fraction_bits == 23) return bit_cast<float>(std::uint32_t(bits));
  if (type.fraction_bits == 52) return bit_cast<double>(bits);
  return decode_narrow(type, bits);
}

// Rounds `magnitude * 2^exponent` once. With `finite`, overflow gives the largest finite value.
Word encode_scaled(const Type& type, bool negative, Word magnitude, int exponent, Rounding rounding,
                   bool finite);
Word encode(const Type& type, double value, Rounding rounding = Rounding::NearestEven,
            bool finite = false);

// Turns a subnormal number into a zero of the same sign.
inline Word flush_subnormal(const Type& type, Word bits) {
  Word exponent = type.truncate(bits << 1) >> (type.bits - type.exponent_bits);
  return exponent == 0 ? bits & type.sign_bit() : bits;
}

}  // namespace naiad::sim
