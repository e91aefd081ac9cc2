#include "formats.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace naiad::sim {
namespace {

int bias(const Type& type) { return (1 << (type.exponent_bits - 1)) - !type.unsigned_zero; }
int ignored_bits(const Type& type) {
  return type.bits - 1 - type.exponent_bits - type.fraction_bits;
}
Word all_ones(const Type& type) {
  return (Word(1) << (type.exponent_bits + type.fraction_bits)) - 1;
}

Word largest_finite(const Type& type) {
  return all_ones(type) - (type.has_infinity ? Word(1) << type.fraction_bits : type.has_nan);
}

Word assemble(const Type& type, bool negative, Word magnitude) {
  if (type.unsigned_zero && (magnitude == 0 || magnitude > all_ones(type)))
    return magnitude ? type.sign_bit() : 0;
  return (negative ? type.sign_bit() : 0) | magnitude << ignored_bits(type);
}

// Whether dropping `rest`, where `half` is half a unit in the last place, increases the magnitude.
bool rounds_away(Rounding rounding, bool negative, bool odd, unsigned __int128 rest,
                 unsigned __int128 half) {
  switch (rounding) {
    case Rounding::NearestEven:
      return rest > half || (rest == half && odd);
    case Rounding::NearestAway:
      return rest >= half;
    case Rounding::Down:
      return negative && rest != 0;
    case Rounding::Up:
      return !negative && rest != 0;
    default:
      return false;
  }
}

std::map<std::string, Type> with_integers(std::map<std::string, Type> types) {
  for (int bits = 1; bits <= 64; ++bits) {
    types["u" + std::to_string(bits)] = {Type::Unsigned, bits};
    types["s" + std::to_string(bits)] = {Type::Signed, bits};
  }
  return types;
}

}  // namespace

Type Type::parse(const std::string& name) {
  static const std::map<std::string, Type> scalars = with_integers({
      {"f16", {Float, 16, 1, 5, 10}},
      {"bf16", {Float, 16, 1, 8, 7}},
      {"tf32", {Float, 32, 1, 8, 10}},
      {"f32", {Float, 32, 1, 8, 23}},
      {"f64", {Float, 64, 1, 11, 52}},
      {"e5m2", {Float, 8, 1, 5, 2}},
      {"e4m3", {Float, 8, 1, 4, 3, false}},
      {"e5m2fnuz", {Float, 8, 1, 5, 2, false, false, true}},
      {"e4m3fnuz", {Float, 8, 1, 4, 3, false, false, true}},
      {"e3m2", {Float, 6, 1, 3, 2, false, false}},
      {"e2m3", {Float, 6, 1, 2, 3, false, false}},
      {"e2m1", {Float, 4, 1, 2, 1, false, false}},
  });
  std::size_t times = name.find('x');
  auto found = scalars.find(name.substr(0, times));
  if (found == scalars.end()) throw std::invalid_argument("unknown type " + name);
  Type type = found->second;
  if (times != std::string::npos) type.count = std::stoi(name.substr(times + 1));
  if (type.count < 1 || type.count > 64 / type.bits)
    throw std::invalid_argument(name + " does not fit a register");
  return type;
}

double decode_narrow(const Type& type, Word bits) {
  Word magnitude = bits >> ignored_bits(type) & all_ones(type);
  if (type.unsigned_zero && type.truncate(bits) == type.sign_bit()) return NAN;
  double value;
  if (magnitude > largest_finite(type)) {
    value = type.has_infinity && magnitude == largest_finite(type) + 1 ? INFINITY : NAN;
  } else {
    int exponent = int(magnitude >> type.fraction_bits);
    Word fraction = magnitude & ((Word(1) << type.fraction_bits) - 1);
    if (exponent != 0) fraction |= Word(1) << type.fraction_bits;
    int scale = std::max(exponent, 1) - bias(type) - type.fraction_bits;
    value = double(std::int64_t(fraction)) * bit_cast<double>(Word(scale + 1023) << 52);
  }
  return bits & type.sign_bit() ? -value : value;
}

Word encode_scaled(const Type& type, bool negative, Word magnitude, int exponent, Rounding rounding,
                   bool finite) {
  if (magnitude == 0) return assemble(type, negative, 0);
  int leading = std::max(63 - __builtin_clzll(magnitude) + exponent, 1 - bias(type));
  int dropped = std::min(leading - type.fraction_bits - exponent, 100);
  Word kept;
  if (dropped <= 0) {
    kept = magnitude << -dropped;
  } else {
    unsigned __int128 wide = magnitude, unit = (unsigned __int128)1 << dropped;
    kept = Word(wide >> dropped);
    kept += rounds_away(rounding, negative, kept & 1, wide & (unit - 1), unit / 2);
  }
  // The leading one of `kept` carries into the exponent field.
  Word result = (Word(leading + bias(type) - 1) << type.fraction_bits) + kept;
  if (result > largest_finite(type))
    result = largest_finite(type) + (!finite && rounds_away(rounding, negative, false, 2, 1));
  return assemble(type, negative, result);
}

Word encode(const Type& type, double value, Rounding rounding, bool finite) {
  Word bits = bit_cast<Word>(value);
  if (type.bits == 64) return bits;
  if (std::isnan(value)) return assemble(type, false, all_ones(type) + type.unsigned_zero);
  if (std::isinf(value)) return assemble(type, value < 0, largest_finite(type) + !finite);
  int exponent = int(bits >> 52 & 0x7ff);
  Word fraction = bits & ((Word(1) << 52) - 1);
  if (exponent != 0) fraction |= Word(1) << 52;
  return encode_scaled(type, bits >> 63, fraction, std::max(exponent, 1) - 1075, rounding, finite);
}

}  // namespace naiad::sim
