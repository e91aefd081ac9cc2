#include "printing.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <vector>

namespace naiad {
namespace {

constexpr int64_t kElementsInALine = 8;
// Four decimals suit the magnitudes between these. Any other gives the whole tile exponents.
constexpr double kLeastPlain = 1e-2, kGreatestPlain = 1e8;

using Texts = std::vector<std::string>;

template <typename Float, typename Bits>
double from_bits(Bits bits) {
  Float number;
  std::memcpy(&number, &bits, sizeof number);
  return number;
}

double from_half(uint64_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = std::ldexp(exponent ? fraction + 1024 : fraction, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

double float_of(const NaiadTile& tile, uint64_t bits) {
  if (tile.kind == 'b') return from_bits<float>(static_cast<uint32_t>(bits << 16));
  if (tile.bytes == 1) return tile.values[bits];
  if (tile.bytes == 2) return from_half(bits);
  return tile.bytes == 4 ? from_bits<float>(static_cast<uint32_t>(bits)) : from_bits<double>(bits);
}

// Unlike printf, this does not follow the program's locale.
std::string float_text(double number, std::chars_format format, int decimals) {
  if (std::isnan(number)) return "nan";
  char text[320];  // The greatest double has 309 digits.
  return {text, std::to_chars(text, std::end(text), number, format, decimals).ptr};
}

std::string integer_text(const NaiadTile& tile, uint64_t bits, bool hex) {
  if (hex || tile.kind == 'p') {
    char text[24];
    std::snprintf(text, sizeof text, "0x%0*" PRIx64, tile.kind == 'p' ? 1 : 2 * tile.bytes, bits);
    return text;
  }
  if (tile.kind == 'u') return std::to_string(bits);
  const int unused = 64 - 8 * tile.bytes;
  return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
}

Texts element_texts(const NaiadTile& tile, const char* data, bool hex) {
  int64_t count = 1;
  for (int axis = 0; axis < tile.rank; ++axis) count *= tile.shape[axis];
  const bool as_floats = !hex && (tile.kind == 'f' || tile.kind == 'b');
  Texts texts;
  std::vector<double> numbers;
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, data + i * tile.bytes, tile.bytes);
    if (as_floats) {
      numbers.push_back(float_of(tile, bits));
    } else {
      texts.push_back(integer_text(tile, bits, hex));
    }
  }
  const auto is_plain = [](double number) {
    const double size = std::abs(number);
    return !std::isfinite(size) || size == 0 || (kLeastPlain <= size && size < kGreatestPlain);
  };
  const bool plain = !tile.rank || std::all_of(numbers.begin(), numbers.end(), is_plain);
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  for (double number : numbers) texts.push_back(float_text(number, format, tile.rank ? 4 : 6));
  return texts;
}

// Appends the part of a tile from `axis` on, whose first bracket stands at `column`.
void nest(std::string& out, const NaiadTile& tile, int axis, size_t column, size_t width,
          Texts::const_iterator& next) {
  const bool innermost = axis == tile.rank - 1;
  out += '[';
  for (int64_t i = 0; i < tile.shape[axis]; ++i) {
    if (i) out += innermost && i % kElementsInALine ? ", " : ",\n" + std::string(column + 1, ' ');
    if (innermost) {
      out.append(width - next->size(), ' ');
      out += *next++;
    } else {
      nest(out, tile, axis + 1, column + 1, width, next);
    }
  }
  out += ']';
}

size_t characters_in(const std::string& utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string program_text(const int64_t* program) {
  using std::to_string;
  return "(" + to_string(program[0]) + ", " + to_string(program[1]) + ", " + to_string(program[2]) +
         ")";
}

std::string printed_text(const NaiadSite& site, const int64_t* program, const int64_t* tiles) {
  const std::string heading = program_text(program) + site.text;
  if (!site.tile_count) return heading + '\n';
  std::string out;
  for (int i = 0; i < site.tile_count; ++i) {
    const NaiadTile& tile = site.tiles[i];
    const Texts texts = element_texts(tile, reinterpret_cast<const char*>(tiles[i]), site.hex);
    out += heading;
    if (tile.rank) {
      size_t width = 0;
      for (const std::string& text : texts) width = std::max(width, text.size());
      auto next = texts.begin();
      nest(out, tile, 0, characters_in(heading), width, next);
    } else {
      out += texts[0];
    }
    out += '\n';
  }
  return out;
}

}  // namespace naiad
