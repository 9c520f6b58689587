#include "wav.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { kIntegers = 1, kFloats = 3, kExtensible = 0xfffe };
enum { kLeastFormatBytes = 16, kExtensibleFormatBytes = 40 };
/* In a pipe, sox, ffmpeg and arecord each claim some length above this one. */
enum { kLeastUnknownLength = 0x7fff0000 };

static bool fail(Wav* wav, const char* error) {
  wav->error = ferror(wav->file) ? strerror(errno) : error;
  return false;
}

static uint64_t little_endian(const uint8_t* bytes, uint32_t count) {
  uint64_t number = 0;
  while (count > 0) number = number << 8 | bytes[--count];
  return number;
}

/* Reads `size` bytes, and keeps as many as there is room for. */
static bool read_header(Wav* wav, uint8_t* bytes, size_t room, uint64_t size) {
  for (uint64_t i = 0; i < size; ++i) {
    const int byte = getc(wav->file);
    if (byte == EOF) return fail(wav, "it is cut short, before its first sample");
    if (i < room) bytes[i] = (uint8_t)byte;
  }
  return true;
}

static bool parse_format(Wav* wav, const uint8_t* format, uint32_t size) {
  uint64_t encoding = little_endian(format, 2);
  if (size < (encoding == kExtensible ? kExtensibleFormatBytes : kLeastFormatBytes)) {
    return fail(wav, "its format chunk is too short");
  }
  if (encoding == kExtensible) encoding = little_endian(format + 24, 2);
  wav->channels = (uint32_t)little_endian(format + 2, 2);
  wav->rate = (uint32_t)little_endian(format + 4, 4);
  wav->sample_bytes = (uint32_t)(little_endian(format + 14, 2) + 7) / 8;
  wav->is_float = encoding == kFloats;
  if (encoding != kIntegers && encoding != kFloats) {
    return fail(wav, "its samples are compressed, and only integers and floats are read");
  }
  const uint32_t bytes = wav->sample_bytes;
  if (wav->is_float ? bytes != 4 && bytes != 8 : bytes < 1 || bytes > 4) {
    return fail(wav, "its samples are neither integers of up to 32 bits nor floats of 32 or 64");
  }
  if (wav->channels == 0 || little_endian(format + 12, 2) != (uint64_t)wav->channels * bytes) {
    return fail(wav, "its number of channels does not fit its block size");
  }
  return true;
}

static bool find_samples(Wav* wav) {
  uint8_t riff[12];
  if (fread(riff, sizeof riff, 1, wav->file) != 1 || memcmp(riff, "RIFF", 4) != 0 ||
      memcmp(riff + 8, "WAVE", 4) != 0) {
    return fail(wav, "it does not start as a WAV file does, with RIFF and WAVE");
  }
  uint8_t chunk[8];
  while (read_header(wav, chunk, sizeof chunk, sizeof chunk)) {
    const uint32_t size = (uint32_t)little_endian(chunk + 4, 4);
    if (memcmp(chunk, "data", 4) == 0) {
      if (wav->channels == 0) return fail(wav, "it has no format chunk before its samples");
      if (size == 0) return fail(wav, "its header says that it has no samples");
      wav->has_length = size < kLeastUnknownLength;
      wav->bytes_left = size;
      return true;
    }
    uint8_t content[kExtensibleFormatBytes] = {0};
    if (!read_header(wav, content, sizeof content, (uint64_t)size + size % 2)) return false;
    if (memcmp(chunk, "fmt ", 4) == 0 && !parse_format(wav, content, size)) return false;
  }
  return false;
}

static double decode(const Wav* wav, uint64_t bits) {
  if (!wav->is_float) {
    /* Samples of one byte are unsigned, and the others signed. */
    const uint64_t half = UINT64_C(1) << (8 * wav->sample_bytes - 1);
    return (double)(wav->sample_bytes == 1 ? bits : bits ^ half) / (double)half - 1;
  }
  const uint32_t low_bits = (uint32_t)bits;
  float narrow;
  double wide;
  memcpy(&narrow, &low_bits, sizeof narrow);
  memcpy(&wide, &bits, sizeof wide);
  return wav->sample_bytes == sizeof narrow ? narrow : wide;
}

static bool read_mean(Wav* wav, float* mean) {
  const uint32_t block_bytes = wav->channels * wav->sample_bytes;
  if (wav->has_length && wav->bytes_left < block_bytes) return false;
  wav->bytes_left -= block_bytes;
  double sum = 0;
  for (uint32_t channel = 0; channel < wav->channels; ++channel) {
    uint8_t bytes[sizeof(double)];
    if (fread(bytes, wav->sample_bytes, 1, wav->file) != 1) {
      return fail(wav, wav->has_length ? "it is cut short: its header claims more samples" : NULL);
    }
    sum += decode(wav, little_endian(bytes, wav->sample_bytes));
  }
  *mean = (float)(sum / wav->channels);
  return isfinite(*mean) || fail(wav, "it has a sample that is not finite");
}

Wav wav_start(FILE* file) {
  Wav wav = {.file = file};
  find_samples(&wav);
  return wav;
}

size_t wav_read(Wav* wav, float* samples, size_t count) {
  size_t done = 0;
  while (done < count && !wav->error && read_mean(wav, samples + done)) ++done;
  return done;
}
