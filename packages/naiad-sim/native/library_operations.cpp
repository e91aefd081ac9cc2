// Operations of one lane from which math libraries are built.
#include <algorithm>
#include <cmath>

#include "code.hpp"

namespace naiad::sim {
namespace {

double operand(const Form& form, Word bits) {
  return decode(form.type, form.flush_sources ? flush_subnormal(form.type, bits) : bits);
}

Word result(const Form& form, double value) {
  Word bits = encode(form.type, value);
  return form.flush_result ? flush_subnormal(form.type, bits) : bits;
}

template <double (*function)(double)>
Word unary(const Form& form, Word a, Word, Word, Word) {
  return result(form, function(operand(form, a)));
}

template <double (*function)(double, double)>
Word binary(const Form& form, Word a, Word b, Word, Word) {
  return result(form, function(operand(form, a), operand(form, b)));
}

double exp10_(double x) { return std::pow(10.0, x); }
double sine_of_turns(double x) { return std::sin(2 * M_PI * std::remainder(x, 1)); }
double cosine_of_turns(double x) { return std::cos(2 * M_PI * std::remainder(x, 1)); }

// The magnitude lies in [0.5, 1), unless it is zero, infinite or NaN.
double mantissa(double x) {
  int exponent;
  return std::frexp(x, &exponent);
}

Word exponent(const Form& form, Word a, Word, Word, Word) {
  int found = 0;
  if (double x = operand(form, a); std::isfinite(x)) std::frexp(x, &found);
  return Word(found);
}

// a * 2^b, where b has the source type.
Word scale(const Form& form, Word a, Word b, Word, Word) {
  auto power = std::clamp<std::int64_t>(std::int64_t(form.source_type.extend(b)), -4096, 4096);
  return result(form, std::ldexp(operand(form, a), int(power)));
}

// a - floor(a), which never rounds up to one.
Word fraction(const Form& form, Word a, Word, Word, Word) {
  double x = operand(form, a);
  Word bits = result(form, x - std::floor(x));
  return bits - (bits == encode(form.type, 1));
}

// The bits of b stand for: signalling NaN, quiet NaN, then the classes from -infinity upwards.
Word in_class(const Form& form, Word a, Word b, Word, Word) {
  const Type& type = form.type;
  double x = decode(type, a);
  if (std::isnan(x)) return b >> (a >> (type.fraction_bits - 1) & 1) & 1;
  int rank = std::isinf(x) ? 3 : x == 0 ? 0 : decode(type, flush_subnormal(type, a)) == 0 ? 1 : 2;
  return b >> (std::signbit(x) ? 5 - rank : 6 + rank) & 1;
}

constexpr Word kTwoOverPi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

// Segment b, of 53 bits, of what 2 / pi adds to its product with the f64 a beyond whole turns.
Word two_over_pi(const Form& form, Word a, Word b, Word, Word) {
  constexpr int kKnownBits = 1201;
  const int exponent = int(a >> 52 & 0x7ff);
  const int first = int(b & 31) * 53 + std::max(exponent - 1077, 0);
  Word segment = 0;
  for (int bit = first; bit < first + 53; ++bit)
    segment = segment << 1 | (bit < kKnownBits && kTwoOverPi[bit / 64] >> (63 - bit % 64) & 1);
  return result(form, std::ldexp(double(segment), (exponent >= 1968 ? 128 : 0) - 53 - first));
}

Word count_trailing_zeros(const Form& form, Word a, Word, Word, Word) {
  return form.type.truncate(a) ? __builtin_ctzll(a) : form.type.bits;
}

// Each byte of c picks: 0 to 7 a byte of b:a, 8 to 11 the sign of a 16-bit part, 12 zero, else
// ones.
Word select_bytes(const Form&, Word a, Word b, Word c, Word) {
  Word bytes = b << 32 | std::uint32_t(a), selected = 0;
  for (int index = 0; index < 4; ++index) {
    Word selector = c >> 8 * index & 0xff;
    Word byte = selector < 8    ? bytes >> 8 * selector
                : selector < 12 ? -(bytes >> (16 * (selector - 8) + 15) & 1)
                                : -Word(selector > 12);
    selected |= (byte & 0xff) << 8 * index;
  }
  return selected;
}

}  // namespace

const Operations& library_operations() {
  static const Operations operations = {
      {"float_exp", lanewise<unary<::exp>>},
      {"float_exp10", lanewise<unary<exp10_>>},
      {"float_log", lanewise<unary<::log>>},
      {"float_log10", lanewise<unary<::log10>>},
      {"float_power", lanewise<binary<::pow>>},
      {"float_remainder", lanewise<binary<::fmod>>},
      {"float_sine_of_turns", lanewise<unary<sine_of_turns>>},
      {"float_cosine_of_turns", lanewise<unary<cosine_of_turns>>},
      {"float_mantissa", lanewise<unary<mantissa>>},
      {"float_exponent", lanewise<exponent>},
      {"float_scale", lanewise<scale>},
      {"float_fraction", lanewise<fraction>},
      {"float_in_class", lanewise<in_class>},
      {"float_two_over_pi", lanewise<two_over_pi>},
      {"count_trailing_zeros", lanewise<count_trailing_zeros>},
      {"select_bytes", lanewise<select_bytes>},
  };
  return operations;
}

}  // namespace naiad::sim
