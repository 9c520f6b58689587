/* Prints where the speech in a WAV file starts and ends, in seconds. silero.h comes from Silero VAD
 * through `lmc compile --emit c`: docs/real-time.md has the commands. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "silero.h"
#include "wav.h"

/* A call takes the last samples of the frame before, and then a new frame. */
enum { kRate = 16000, kContext = 64, kFrame = 512 };

/* The defaults of Silero's own get_speech_timestamps. The lengths are in samples. */
static const float kStartsSpeech = 0.5f, kEndsSpeech = 0.35f;
enum {
  kShortestSpeech = 250 * kRate / 1000,
  kShortestPause = 100 * kRate / 1000,
  kMargin = 30 * kRate / 1000
};

/* Where the present speech started, and where it fell silent. Either may be kNever. */
typedef struct Speech {
  int64_t start, pause;
} Speech;
enum { kNever = -1 };

static double seconds(int64_t samples) { return (double)samples / kRate; }

static void print_speech(int64_t start, int64_t end, int64_t heard) {
  if (end - start <= kShortestSpeech) return;
  printf("%.3f %.3f\n", seconds(start > kMargin ? start - kMargin : 0),
         seconds(end + kMargin < heard ? end + kMargin : heard));
}

/* Takes the probability of speech in the frame that starts at `now`. */
static void follow(Speech* speech, int64_t now, float probability) {
  if (probability >= kStartsSpeech) {
    if (speech->start == kNever) speech->start = now;
    speech->pause = kNever;
  } else if (probability < kEndsSpeech && speech->start != kNever) {
    if (speech->pause == kNever) speech->pause = now;
    if (now - speech->pause < kShortestPause) return;
    print_speech(speech->start, speech->pause, now);
    *speech = (Speech){kNever, kNever};
  }
}

static void refuse(const char* path, const char* format, ...) {
  va_list values;
  va_start(values, format);
  fflush(stdout);
  fprintf(stderr, "find_speech: error: %s: ", path);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
  exit(1);
}

static Wav open_wav(const char* path) {
  FILE* file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  if (!file) refuse(path, "%s", strerror(errno));
  const Wav wav = wav_start(file);
  if (wav.error) refuse(path, "%s", wav.error);
  if (wav.rate != kRate) {
    refuse(path,
           "it has %lu samples a second, and the model takes %d\n"
           "  to fix: sox FILE -r %d -b 16 -e signed -t wav - | find_speech -",
           (unsigned long)wav.rate, kRate, kRate);
  }
  return wav;
}

int main(int argc, char** argv) {
  const bool prints_frames = argc > 1 && strcmp(argv[1], "--frames") == 0;
  const char* path = argv[argc - 1];
  if (argc != 2 + prints_frames || (path[0] == '-' && path[1] != '\0')) {
    fputs("usage: find_speech [--frames] FILE.wav|-\n", stderr);
    return 2;
  }
  Wav wav = open_wav(path);
  setvbuf(stdout, NULL, _IOLBF, BUFSIZ); /* The input may be a microphone. */

  static silero_state model;
  silero_init(&model);
  float input[kContext + kFrame] = {0};
  float* const frame = input + kContext;
  Speech speech = {kNever, kNever};
  int64_t heard = 0;
  for (size_t count; (count = wav_read(&wav, frame, kFrame)) > 0; heard += (int64_t)count) {
    memset(frame + count, 0, (kFrame - count) * sizeof *frame);
    float probability;
    const int result = silero_run_forward(&model, input, &probability);
    if (result != 0) refuse(path, "%s", silero_message(result));
    memcpy(input, input + kFrame, kContext * sizeof *input);

    if (prints_frames) {
      printf("%.3f %.6f\n", seconds(heard), probability);
    } else {
      follow(&speech, heard, probability);
    }
  }
  if (speech.start != kNever) print_speech(speech.start, heard, heard);
  if (wav.error) refuse(path, "after %.3f s, %s", seconds(heard), wav.error);
  if (fflush(stdout) != 0 || ferror(stdout)) refuse("standard output", "%s", strerror(errno));
  return 0;
}
