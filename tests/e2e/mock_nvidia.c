/* Stands in for each of NVIDIA's libraries. Its GPU has memory, but its kernels do nothing.
 *
 * MOCK_VERSIONS, such as "cublas=12 cuda=12", replaces major versions. MOCK_START is the status of
 * cuInit, MOCK_MEMORY the GPU's bytes, and MOCK_LAUNCHES the number of calls that succeed.
 * MOCK_GPUS is how many GPUs there are. With MOCK_TRACE, NCCL's calls go to standard error.
 * MOCK_CLUSTER makes it an sm_90, with clusters of at most that many blocks.
 * mock_nvidia.py points every other function at `succeed`. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kOutOfMemory = 2, kNoDevice = 100, kLaunchFailed = 719 };

static long setting(const char* name, long usual) {
  const char* text = getenv(name);
  return text ? atol(text) : usual;
}

static int major_version(const char* key, int usual) {
  const char* all = getenv("MOCK_VERSIONS");
  const char* found = all ? strstr(all, key) : NULL;
  return found ? atoi(found + strlen(key)) : usual;
}

static int give(int* result, int value) {
  *result = value;
  return 0;
}

int succeed(void) { return 0; }

/* No real minor version is 99, so no real run takes a mock's kernels from the cache. */
int cuDriverGetVersion(int* v) { return give(v, major_version("cuda=", 13) * 1000 + 990); }
int ncclGetVersion(int* v) { return give(v, major_version("nccl=", 2) * 10000 + 9900); }
int cublasLtGetProperty(int p, int* v) { return give(v, p ? 99 : major_version("cublas=", 13)); }
int curandGetProperty(int p, int* v) { return give(v, p ? 99 : major_version("curand=", 10)); }
int cudnnGetProperty(int p, int* v) { return give(v, p ? 99 : major_version("cudnn=", 9)); }
int nvrtcVersion(int* major, int* minor) {
  return give(major, major_version("nvrtc=", 13)) + give(minor, 99);
}

int nvrtcGetCUBINSize(void* program, size_t* size) {
  *size = 1;
  return 0;
}

int cuInit(unsigned flags) { return (int)setting("MOCK_START", 0); }
int cuDeviceGetCount(int* count) { return give(count, (int)setting("MOCK_GPUS", 1)); }

int cuGetErrorName(int status, const char** name) {
  *name = status == kLaunchFailed ? "CUDA_ERROR_LAUNCH_FAILED"
          : status == kNoDevice   ? "CUDA_ERROR_NO_DEVICE"
                                  : "CUDA_ERROR_UNKNOWN";
  return 0;
}

int cuGetErrorString(int status, const char** meaning) {
  *meaning = "a mock failure";
  return 0;
}

int cuDeviceGetName(char* name, int room, int device) {
  strcpy(name, "Mock GPU");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { kMultiprocessors = 16, kMajor = 75, kHasClusters = 120 };
  const int has_clusters = getenv("MOCK_CLUSTER") != NULL;
  if (attribute == kHasClusters) return give(value, has_clusters);
  return give(value, attribute == kMultiprocessors ? 108
                     : attribute == kMajor         ? 8 + has_clusters
                                                   : 0);
}

int cuOccupancyMaxPotentialClusterSize(int* blocks) {
  return give(blocks, (int)setting("MOCK_CLUSTER", 1));
}

int cuOccupancyMaxActiveClusters(int* count, void* function, const void* config) {
  /* A CUlaunchConfig points to its attributes at byte 40, and the first one's value is at byte 8.
   */
  const int blocks = (*(const int* const*)((const char*)config + 40))[2];
  return give(count, blocks <= setting("MOCK_CLUSTER", 1) ? 108 / blocks : 0);
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  *bytes = 1000000000;
  return 0;
}

int cuMemGetInfo_v2(size_t* unused, size_t* total) {
  *unused = setting("MOCK_MEMORY", 1000000000);
  return cuDeviceTotalMem_v2(total, 0);
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
  if (bytes > (size_t)setting("MOCK_MEMORY", 1000000000)) return kOutOfMemory;
  *memory = calloc(bytes, 1);
  return 0;
}

int cuMemFree_v2(void* memory) {
  free(memory);
  return 0;
}

int cuMemHostAlloc(void** memory, size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
int cuMemFreeHost(void* memory) { return cuMemFree_v2(memory); }

int cuMemcpyHtoDAsync_v2(void* target, const void* source, size_t bytes) {
  memcpy(target, source, bytes);
  return 0;
}

int cuMemcpyDtoHAsync_v2(void* target, const void* source, size_t bytes) {
  return cuMemcpyHtoDAsync_v2(target, source, bytes);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count) { return give(count, 1); }

int cuGraphInstantiateWithFlags(void** graph) {
  *graph = graph;
  return 0;
}

int cuGraphLaunch(void) {
  static long launches = 0;
  return ++launches > setting("MOCK_LAUNCHES", INT32_MAX) ? kLaunchFailed : 0;
}

int curandGenerateUniformDouble(void* generator, double* numbers, size_t count) {
  for (size_t i = 0; i < count; ++i) numbers[i] = (double)(i % 7 + 1) / 8;
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void* handle, void* operation, void* a, void* b, void* c,
                                   void* d, void* preference, int wanted, void* results,
                                   int* found) {
  return give(found, 1);
}

#define TRACE(...) (getenv("MOCK_TRACE") && fprintf(stderr, __VA_ARGS__) < 0)

int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }

int cuDevicePrimaryCtxRetain(void** context, int device) {
  return TRACE("mock: rank %ld takes GPU %d\n", setting("OMPI_COMM_WORLD_RANK", 0), device);
}

int cuStreamBeginCapture_v2(void) { return TRACE("mock: capture\n"); }
int cuStreamEndCapture(void) { return TRACE("mock: end\n"); }
int ncclAllReduce(void) { return TRACE("mock: sum\n"); }
int ncclAllGather(void) { return TRACE("mock: gather\n"); }

typedef struct {
  char text[128];
} NcclId;

int ncclGetUniqueId(NcclId* id) {
  sprintf(id->text, "the id of rank %ld", setting("OMPI_COMM_WORLD_RANK", 0));
  return 0;
}

int ncclCommInitRank(void** communicator, int ranks, NcclId id, int rank) {
  return TRACE("mock: rank %d of %d joins with %s\n", rank, ranks, id.text);
}
