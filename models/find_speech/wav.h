/* Reads a WAV file as one channel, from front to back, so a pipe will do. This is not libsndfile's
 * job here because Debian and Ubuntu have no static build of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Wav {
  FILE* file;
  uint32_t rate;
  uint32_t channels;
  uint32_t sample_bytes;
  bool is_float;
  bool has_length;     /* a program that writes to a pipe cannot give one */
  uint32_t bytes_left; /* if it has */
  const char* error;   /* null until a call fails */
} Wav;

/* Reads up to the first sample. */
Wav wav_start(FILE* file);

/* Gives up to `count` samples, each the mean of the channels, with a full scale of 1. Returns how
 * many. That is fewer only at the end, or after an error. */
size_t wav_read(Wav* wav, float* samples, size_t count);
