/* How generated C describes a kernel to libnaiad_cpu.a. */
#ifndef NAIAD_CPU_LIBRARY_H
#define NAIAD_CPU_LIBRARY_H

/* One value of a `device_print`. */
typedef struct {
  char kind; /* 'i', 'u', 'p' for a pointer, 'f', or 'b' for bfloat16. */
  int bytes, rank;
  const int64_t *shape;
  const double *values; /* For a float of one byte, what each pattern of bits stands for. */
} NaiadTile;

/* An op that the kernel may report on. */
typedef struct {
  const char *op;
  const char *place, *excerpt; /* Stand before and after a message. */
  const char *text;            /* An assertion's message, or what follows the program in a print. */
  int hex, tile_count;
  const NaiadTile *tiles;
} NaiadSite;

typedef struct {
  const char *name;
  void (*program)(void);
  int64_t arena_bytes, work;
  int cooperative, communicates, loads_must_be_inside;
  int site_count, argument_count;
  const NaiadSite *sites;
  const char *const *argument_names;
  const char *is_pointer; /* '1' or '0' for each argument. */
  void *state;            /* The library's. It starts as null. */
} NaiadKernel;

#ifdef __cplusplus
extern "C" {
#endif
/* Runs a grid whose sizes are positive. Each argument is in the low bytes of its word. */
NaiadStatus naiad_cpu_launch(NaiadKernel *, const NaiadCall *, const uint32_t grid[3],
                             const uint64_t *arguments);
/* Writes why `name` did not run, and gives `status`. */
NaiadStatus naiad_cpu_refuse(const NaiadCall *, NaiadStatus status, const char *name,
                             const char *reason);
#ifdef __cplusplus
}
#endif

#endif
