/* What a C program sees of kernels that naiad compiled for the CPU. */
#ifndef NAIAD_CPU_CALLER_H
#define NAIAD_CPU_CALLER_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
  NAIAD_SUCCESS = 0,
  NAIAD_INVALID_VALUE,         /* A bad grid or algorithm, or arguments that break a hint. */
  NAIAD_ASSERTION_FAILED,      /* Of `device_assert`. */
  NAIAD_OUT_OF_BOUNDS,         /* An access left its buffer, and touched nothing there. */
  NAIAD_OUT_OF_RESOURCES,      /* No memory, or no threads for a cooperative launch. */
  NAIAD_UNSUPPORTED_PROCESSOR, /* This machine lacks instructions that the kernel may use. */
  NAIAD_STOPPED                /* By `should_stop`. */
} NaiadStatus;

typedef enum { NAIAD_PRINT, NAIAD_WARNING, NAIAD_ERROR } NaiadChannel;

typedef struct {
  const void *data;
  size_t bytes;
} NaiadBuffer;

/* A kernel's first argument points to one of these, or is null. Any member may be zero. */
typedef struct {
  /* A pointer argument that lies in one of these is checked against it. Others are unchecked. */
  const NaiadBuffer *buffers;
  size_t buffer_count;
  /* Takes whole lines, from any thread but one at a time. By default prints go to stdout, and
     the rest to stderr. */
  void (*write)(void *user, NaiadChannel channel, const char *text);
  /* Is asked about every 50 ms, on the calling thread. */
  int (*should_stop)(void *user);
  void *user;
} NaiadCall;

#endif
