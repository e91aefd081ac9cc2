// Integer and bit operations of one lane.
#include <algorithm>

#include "code.hpp"

namespace naiad::sim {
namespace {

using Wide = __int128;

Wide value(const Type& type, Word bits) {
  Word extended = type.extend(bits);
  return type.kind == Type::Signed ? Wide(std::int64_t(extended)) : Wide(extended);
}

Word clamp(const Type& type, Wide number) {
  Wide lowest = type.kind == Type::Signed ? -Wide(type.sign_bit()) : 0;
  return Word(std::clamp(number, lowest, lowest + Wide(type.truncate(~Word(0)))));
}

Word low_bits(Word count) { return count >= 64 ? ~Word(0) : (Word(1) << count) - 1; }

#define LANE_FUNCTION(name)                                                                      \
  Word name([[maybe_unused]] const Form& form, [[maybe_unused]] Word a, [[maybe_unused]] Word b, \
            [[maybe_unused]] Word c, [[maybe_unused]] Word d)

LANE_FUNCTION(move) { return a; }
LANE_FUNCTION(second) { return b; }
LANE_FUNCTION(select) { return c & 1 ? a : b; }
LANE_FUNCTION(bit_and_) { return a & b; }
LANE_FUNCTION(bit_or_) { return a | b; }
LANE_FUNCTION(bit_xor_) { return a ^ b; }
LANE_FUNCTION(bit_not_) { return ~a; }
LANE_FUNCTION(negate) { return -a; }
LANE_FUNCTION(multiply_add) { return a * b + c; }
LANE_FUNCTION(multiply_add_wide) { return form.type.extend(a) * form.type.extend(b) + c; }
LANE_FUNCTION(absolute) { return value(form.type, a) < 0 ? -a : a; }
LANE_FUNCTION(minimum) { return value(form.type, a) < value(form.type, b) ? a : b; }
LANE_FUNCTION(maximum) { return value(form.type, a) > value(form.type, b) ? a : b; }
LANE_FUNCTION(count_ones) { return __builtin_popcountll(form.type.truncate(a)); }

LANE_FUNCTION(add) {
  return form.saturate ? clamp(form.type, value(form.type, a) + value(form.type, b)) : a + b;
}

LANE_FUNCTION(subtract) {
  return form.saturate ? clamp(form.type, value(form.type, a) - value(form.type, b)) : a - b;
}

LANE_FUNCTION(multiply_add_high) {
  using Bits = unsigned __int128;
  return Word(Bits(value(form.type, a)) * Bits(value(form.type, b)) >> form.type.bits) + c;
}

// Whether a + b + c leaves the unsigned range; c is 0 or 1.
LANE_FUNCTION(carry) {
  return Word((Wide(form.type.truncate(a)) + form.type.truncate(b) + (c & 1)) >> form.type.bits);
}

// Division by zero does not trap; its result is unspecified.
LANE_FUNCTION(divide) {
  Wide divisor = value(form.type, b);
  return divisor == 0 ? ~Word(0) : Word(value(form.type, a) / divisor);
}

LANE_FUNCTION(remainder) {
  Wide divisor = value(form.type, b);
  return divisor == 0 ? ~Word(0) : Word(value(form.type, a) % divisor);
}

LANE_FUNCTION(compare) {
  Wide left = value(form.type, a), right = value(form.type, b);
  return (form.relation & (left < right ? 1 : left == right ? 2 : 4)) != 0;
}

LANE_FUNCTION(convert) {
  Wide number = value(form.source_type, a);
  return form.type.extend(form.saturate ? clamp(form.type, number) : Word(number));
}

// A shift by the width or more moves every bit out.
LANE_FUNCTION(shift_left) { return std::uint32_t(b) >= 64 ? 0 : a << std::uint32_t(b); }
LANE_FUNCTION(shift_right) {
  return Word(value(form.type, a) >> std::min<std::uint32_t>(std::uint32_t(b), 64));
}

LANE_FUNCTION(count_leading_zeros) {
  Word bits = form.type.truncate(a);
  return bits == 0 ? form.type.bits : __builtin_clzll(bits) - (64 - form.type.bits);
}

LANE_FUNCTION(reverse_bits) {
  Word reversed = 0;
  for (int bit = 0; bit < form.type.bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

// The c bits of a from position b. A signed field is extended from its last bit inside a.
LANE_FUNCTION(extract_field) {
  Word length = c & 0xff;
  if (length == 0) return 0;
  Word field = Word(value(form.type, a) >> std::min<Word>(b & 0xff, 64));
  bool negative = form.type.kind == Type::Signed && field >> (std::min<Word>(length, 64) - 1) & 1;
  return negative ? field | ~low_bits(length) : field & low_bits(length);
}

// b with d bits from position c replaced by the low bits of a.
LANE_FUNCTION(insert_field) {
  Word position = c & 0xff;
  if (position >= 64) return b;
  Word field = low_bits(d & 0xff) << position;
  return (b & ~field) | (a << position & field);
}

// Each nibble of c picks one of the eight bytes of b:a; its top bit asks for that byte's sign.
LANE_FUNCTION(permute_bytes) {
  Word bytes = b << 32 | std::uint32_t(a), result = 0;
  for (int index = 0; index < 4; ++index) {
    Word selector = c >> 4 * index, byte = bytes >> 8 * (selector & 7) & 0xff;
    if (selector & 8) byte = byte & 0x80 ? 0xff : 0;
    result |= byte << 8 * index;
  }
  return result;
}

// The function of three inputs whose truth table is d.
LANE_FUNCTION(truth_table) {
  Word result = 0;
  for (int row = 0; row < 8; ++row)
    if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

LANE_FUNCTION(dot_product) {
  for (int index = 0; index < form.type.count; ++index)
    c += form.type.extend(form.type.element(a, index)) *
         form.source_type.extend(form.source_type.element(b, index));
  return c;
}

// Joins the sources, the first in the low bits.
LANE_FUNCTION(pack) {
  Word parts[] = {a, b, c, d}, result = 0;
  for (int index = 0; index < std::min(form.type.count, 4); ++index)
    result |= form.type.truncate(parts[index]) << index * form.type.bits;
  return result;
}

LANE_FUNCTION(compare_and_swap) { return form.type.truncate(a ^ b) == 0 ? c : a; }
LANE_FUNCTION(increment_wrapping) { return value(form.type, a) >= value(form.type, b) ? 0 : a + 1; }
LANE_FUNCTION(decrement_wrapping) {
  return value(form.type, a) == 0 || value(form.type, a) > value(form.type, b) ? b : a - 1;
}

// Applies `function` to each element of a packed type.
template <LaneFunction function>
LANE_FUNCTION(packed) {
  const Type& type = form.type;
  if (type.count == 1) return function(form, a, b, c, d);
  Word result = 0;
  for (int index = 0; index < type.count; ++index)
    result |= type.truncate(function(form, type.element(a, index), type.element(b, index), 0, 0))
              << index * type.bits;
  return result;
}

void unpack(const Operands& operands) {
  each_lane(operands.active, [&](int lane) {
    Word whole = operands.source(0)[lane];
    for (std::size_t index = 0; index < operands.instruction.results.size(); ++index)
      operands.result(index)[lane] = operands.form.type.element(whole, int(index));
  });
}

void nothing(const Operands&) {}

}  // namespace

const Operations& integer_operations() {
  static const Operations operations = {
      {"nothing", {nothing, nullptr}},
      {"unpack", {unpack, nullptr}},
      {"pack", lanewise<pack>},
      {"move", lanewise<move>},
      {"second", lanewise<second>},
      {"select", lanewise<select>},
      {"and", lanewise<bit_and_>},
      {"or", lanewise<bit_or_>},
      {"xor", lanewise<bit_xor_>},
      {"not", lanewise<bit_not_>},
      {"negate", lanewise<negate>},
      {"absolute", lanewise<absolute>},
      {"add", lanewise<packed<add>>},
      {"subtract", lanewise<subtract>},
      {"minimum", lanewise<packed<minimum>>},
      {"maximum", lanewise<packed<maximum>>},
      {"multiply_add", lanewise<multiply_add>},
      {"multiply_add_wide", lanewise<multiply_add_wide>},
      {"multiply_add_high", lanewise<multiply_add_high>},
      {"carry", lanewise<carry>},
      {"divide", lanewise<divide>},
      {"remainder", lanewise<remainder>},
      {"compare", lanewise<compare>},
      {"convert", lanewise<convert>},
      {"shift_left", lanewise<shift_left>},
      {"shift_right", lanewise<shift_right>},
      {"count_ones", lanewise<count_ones>},
      {"count_leading_zeros", lanewise<count_leading_zeros>},
      {"reverse_bits", lanewise<reverse_bits>},
      {"extract_field", lanewise<extract_field>},
      {"insert_field", lanewise<insert_field>},
      {"permute_bytes", lanewise<permute_bytes>},
      {"truth_table", lanewise<truth_table>},
      {"dot_product", lanewise<dot_product>},
      {"compare_and_swap", lanewise<compare_and_swap>},
      {"increment_wrapping", lanewise<increment_wrapping>},
      {"decrement_wrapping", lanewise<decrement_wrapping>},
  };
  return operations;
}

}  // namespace naiad::sim
