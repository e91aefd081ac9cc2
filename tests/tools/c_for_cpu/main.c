/* Runs the case that its argument names. test_c_for_cpu.py judges the output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "all.h"

static const char *const statuses[] = {
    "SUCCESS",          "INVALID_VALUE",         "ASSERTION_FAILED", "OUT_OF_BOUNDS",
    "OUT_OF_RESOURCES", "UNSUPPORTED_PROCESSOR", "STOPPED"};

static void *input(size_t bytes) {
  void *data = malloc(bytes);
  if (fread(data, 1, bytes, stdin) != bytes) abort();
  return data;
}

static void matmul(void) {
  enum { M = 150, N = 70, K = 45 };
  static float c[M * N];
  const float *a = input(4 * M * K), *b = input(4 * K * N);
  const NaiadBuffer buffers[] = {{a, 4 * M * K}, {b, 4 * K * N}, {c, sizeof c}};
  const NaiadCall call = {.buffers = buffers, .buffer_count = 3};
  if (load_k_matmul() || k_matmul_default(&call, c, a, b, M, N, K) || unload_k_matmul()) abort();
  fwrite(c, 1, sizeof c, stdout);
}

static void fill(const char *label, int skipped, int n, int step, int algorithm) {
  int32_t *x = calloc(64, 4);
  NaiadStatus status = k_fill(NULL, x + skipped, n, step, algorithm);
  printf("%s: %s %d\n", label, statuses[status], x[skipped]);
}

static void choices(void) {
  printf("%d algorithms\n", k_fill_get_num_algos());
  fill("general", 1, 7, 3, 0);
  fill("algorithm 1", 0, 8, 1, 1);
  fill("empty grid", 0, 0, 1, 0);
  fill("unaligned", 1, 8, 1, 1);
  fill("algorithm 2", 0, 8, 1, 2);
  fill("negative grid", 0, -8, 1, 0);
  fill("zero divisor", 0, 8, 0, 0);
}

static void arguments(void) {
  int64_t x[6];
  int32_t found[2];
  if (k_mixed_default(NULL, x, true, -3, 1ull << 40, 2.5f, -7.0, -300)) abort();
  if (k_external(NULL, found, 0) || k_external(NULL, found, 1)) abort();
  for (int i = 0; i < 6; ++i) printf("%lld ", (long long)x[i]);
  float total, *matrix = calloc(8, 4);
  for (int i = 0; i < 8; ++i) matrix[i] = i + 1;
  if (k_block_sum_default(NULL, &total, matrix, 2, 4, 4, 1, false)) abort();
  printf("%d %d %g\n", found[0], found[1], total);
}

static void rare(void) {
  int32_t x = 0;
  NaiadStatus status = k_rare_default(NULL, &x, 1, 1);
  if (status != load_k_rare()) abort();
  printf("%s %d\n", statuses[status], x);
}

static void note(void *file, NaiadChannel channel, const char *text) {
  fprintf(file, "[%d] %s", channel, text);
}

static void faults(void) {
  int32_t small[4] = {1, 2, 3, 77}, whole[4] = {5, 6, 7, 8};
  const NaiadBuffer buffer = {small, 12};
  const NaiadCall call = {.buffers = &buffer, .buffer_count = 1, .write = note, .user = stdout};
  printf("-> %s\n", statuses[k_check_default(&call, whole, whole, 1)]);
  NaiadStatus status = k_check_default(&call, small, whole, 2);
  printf("-> %s, and the next word is %d\n", statuses[status], small[3]);
  for (int i = 0; i < 2; ++i) {
    whole[3] = 8;
    status = k_check_default(&call, whole, small, 2);
    printf("-> %s %d\n", statuses[status], whole[3]);
  }
}

static void print(void) {
  const void *single = input(128), *half = input(64), *brain = input(64), *eighth = input(32);
  if (k_show_default(NULL, single, half, brain, eighth, input(32), 1e20)) abort();
}

static int at_second_question(void *asked) { return ++*(int *)asked == 2; }

static void threads(void) {
  int32_t count = 0;
  int asked = 0;
  NaiadStatus status = k_meet_default(NULL, &count, 8);
  printf("%s %d\n", statuses[status], count);
  puts(statuses[k_meet_default(NULL, &count, 300)]);
  const NaiadCall call = {.should_stop = at_second_question, .user = &asked};
  count = -1; /* So the programs wait for ever. */
  puts(statuses[k_meet_default(&call, &count, 2)]);
}

int main(int count, char **words) {
#define CASE(name) \
  if (count == 2 && !strcmp(words[1], #name)) return name(), 0;
  CASE(matmul) CASE(choices) CASE(arguments) CASE(rare) CASE(faults) CASE(print) CASE(threads)
  return 1;
}
