// Floating-point operations of one lane.
//
// f32 and f64 use the host's arithmetic under the host's rounding mode. Narrower types compute in
// f64 and round once. Operations that hardware only approximates are computed in f64 too.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "code.hpp"

namespace naiad::sim {
namespace {

double operand(const Form& form, const Type& type, Word packed, int index) {
  Word bits = type.element(packed, index);
  return decode(type, form.flush_sources ? flush_subnormal(type, bits) : bits);
}

double clamp_result(const Form& form, double value) {
  if (form.saturate) return value > 0 ? std::min(value, 1.0) : 0.0;
  return form.relu && value <= 0 ? 0.0 : value;
}

Word flush_result(const Form& form, Word bits) {
  return form.flush_result ? flush_subnormal(form.type, bits) : bits;
}

// A fused multiply-add whose last bit records inexactness, so that rounding it again is harmless.
double multiply_add_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c;  // the product of narrow numbers is exact
  if (!std::isfinite(sum)) return sum;
  double part = sum - product, error = (product - (sum - part)) + (c - part);
  if (error == 0 || bit_cast<Word>(sum) & 1) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

using Formula = double (*)(const Form&, double, double, double);

template <Formula formula>
Word elementwise(const Form& form, Word a, Word b, Word c, Word) {
  const Type& type = form.type;
  Word result = 0;
  for (int index = 0; index < type.count; ++index) {
    double value =
        clamp_result(form, formula(form, operand(form, type, a, index),
                                   operand(form, type, b, index), operand(form, type, c, index)));
    Word bits = type.fraction_bits == 23 && !std::isnan(value)
                    ? bit_cast<std::uint32_t>(float(value))
                    : encode(type, value);
    result |= flush_result(form, bits) << index * type.bits;
  }
  return result;
}

#define FORMULA(name)                                                       \
  double name([[maybe_unused]] const Form& form, [[maybe_unused]] double a, \
              [[maybe_unused]] double b, [[maybe_unused]] double c)

// f64 has over twice the precision of f32, so rounding these twice equals rounding once.
FORMULA(add) { return a + b; }
FORMULA(subtract) { return a - b; }
FORMULA(multiply) { return a * b; }
FORMULA(divide) { return a / b; }
FORMULA(square_root) { return std::sqrt(a); }
FORMULA(reciprocal) { return 1 / a; }
FORMULA(reciprocal_square_root) { return double(1 / std::sqrt((long double)a)); }
FORMULA(sine) { return std::sin(a); }
FORMULA(cosine) { return std::cos(a); }
FORMULA(exp2_) { return std::exp2(a); }
FORMULA(log2_) { return std::log2(a); }
FORMULA(tanh_) { return std::tanh(a); }

// a * (1 / b), where a subnormal reciprocal counts as zero.
FORMULA(divide_by_reciprocal) { return std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b; }

FORMULA(multiply_add) {
  if (form.type.bits == 32) return std::fma(float(a), float(b), float(c));
  return form.type.bits == 64 ? std::fma(a, b, c) : multiply_add_to_odd(a, b, c);
}

// These skip a NaN, and take -0 to be less than +0.
FORMULA(minimum) { return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b; }
FORMULA(maximum) { return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b; }
FORMULA(minimum_or_nan) { return std::isunordered(a, b) ? NAN : minimum(form, a, b, c); }
FORMULA(maximum_or_nan) { return std::isunordered(a, b) ? NAN : maximum(form, a, b, c); }

template <bool negates>
Word change_sign(const Form& form, Word a, Word, Word, Word) {
  const Type& type = form.type;
  Word result = 0;
  for (int index = 0; index < type.count; ++index) {
    Word bits = flush_result(form, type.element(a, index));
    result |= (negates ? bits ^ type.sign_bit() : bits & ~type.sign_bit()) << index * type.bits;
  }
  return result;
}

// One bit of the result for each element.
Word compare(const Form& form, Word a, Word b, Word, Word) {
  Word result = 0;
  for (int index = 0; index < form.type.count; ++index) {
    double left = operand(form, form.type, a, index), right = operand(form, form.type, b, index);
    int relation = left < right ? 1 : left == right ? 2 : left > right ? 4 : 8;
    result |= Word((form.relation & relation) != 0) << index;
  }
  return result;
}

double round_to_whole(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::Zero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: return std::ceil(value);
    case Rounding::NearestAway: return std::round(value);
    default: return std::nearbyint(value);
  }
}

// The elements of a packed result come from one packed source, or from one source each.
Word convert(const Form& form, Word a, Word b, Word, Word) {
  Word result = 0;
  for (int index = 0; index < form.type.count; ++index) {
    double value = form.source_type.count > 1 ? operand(form, form.source_type, a, index)
                                              : operand(form, form.source_type, index ? b : a, 0);
    Word bits = encode(form.type, clamp_result(form, value), form.rounding, form.finite);
    result |= flush_result(form, bits) << index * form.type.bits;
  }
  return result;
}

Word round_(const Form& form, Word a, Word, Word, Word) {
  double whole = round_to_whole(operand(form, form.source_type, a, 0), form.rounding);
  return encode(form.type, clamp_result(form, whole));
}

Word from_integer(const Form& form, Word a, Word, Word, Word) {
  Word number = form.source_type.extend(a);
  bool negative = form.source_type.kind == Type::Signed && std::int64_t(number) < 0;
  if (form.saturate) return encode(form.type, !negative && number != 0);
  return encode_scaled(form.type, negative, negative ? -number : number, 0, form.rounding, false);
}

// Saturates. A NaN gives b.
Word to_integer(const Form& form, Word a, Word b, Word, Word) {
  const Type& type = form.type;
  double whole = round_to_whole(operand(form, form.source_type, a, 0), form.rounding);
  if (std::isnan(whole)) return type.extend(b);
  double half_range = double(type.sign_bit());
  if (type.kind == Type::Unsigned)
    return whole >= 2 * half_range ? type.truncate(~Word(0)) : Word(std::max(whole, 0.0));
  if (whole >= half_range) return type.sign_bit() - 1;
  return Word(std::int64_t(std::max(whole, -half_range)));
}

template <Formula formula>
void run_rounded(const Operands& operands) {
  // The call through a volatile pointer keeps the arithmetic between the changes of mode.
  static const volatile Handler run = run_lanes<elementwise<formula>>;
  Rounding rounding = operands.form.rounding;
  if (rounding == Rounding::NearestEven) return run(operands);
  std::fesetround(rounding == Rounding::Zero ? FE_TOWARDZERO
                  : rounding == Rounding::Up ? FE_UPWARD
                                             : FE_DOWNWARD);
  run(operands);
  std::fesetround(FE_TONEAREST);
}

template <Formula formula>
constexpr Operation arithmetic{run_rounded<formula>, elementwise<formula>};

}  // namespace

const Operations& float_operations() {
  static const Operations operations = {
      {"float_add", arithmetic<add>},
      {"float_subtract", arithmetic<subtract>},
      {"float_multiply", arithmetic<multiply>},
      {"float_multiply_add", arithmetic<multiply_add>},
      {"float_divide", arithmetic<divide>},
      {"float_divide_by_reciprocal", arithmetic<divide_by_reciprocal>},
      {"float_square_root", arithmetic<square_root>},
      {"float_reciprocal", arithmetic<reciprocal>},
      {"float_reciprocal_square_root", arithmetic<reciprocal_square_root>},
      {"float_sine", arithmetic<sine>},
      {"float_cosine", arithmetic<cosine>},
      {"float_exp2", arithmetic<exp2_>},
      {"float_log2", arithmetic<log2_>},
      {"float_tanh", arithmetic<tanh_>},
      {"float_minimum", arithmetic<minimum>},
      {"float_maximum", arithmetic<maximum>},
      {"float_minimum_or_nan", arithmetic<minimum_or_nan>},
      {"float_maximum_or_nan", arithmetic<maximum_or_nan>},
      {"float_negate", lanewise<change_sign<true>>},
      {"float_absolute", lanewise<change_sign<false>>},
      {"float_compare", lanewise<compare>},
      {"float_convert", lanewise<convert>},
      {"float_round", lanewise<round_>},
      {"float_from_integer", lanewise<from_integer>},
      {"float_to_integer", lanewise<to_integer>},
  };
  return operations;
}

}  // namespace naiad::sim
