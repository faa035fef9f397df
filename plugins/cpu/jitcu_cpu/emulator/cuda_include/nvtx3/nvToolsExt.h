// NVTX's marks, ranges and names. They do nothing, as on a GPU when no tool is attached.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))
#define NVTX_NO_PUSH_POP_TRACKING (-2)

typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomainRegistration_st* nvtxDomainHandle_t;
typedef struct nvtxStringRegistration_st* nvtxStringHandle_t;

// clang-format off
enum nvtxColorType_t { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB };
enum nvtxMessageType_t { NVTX_MESSAGE_UNKNOWN, NVTX_MESSAGE_TYPE_ASCII, NVTX_MESSAGE_TYPE_UNICODE,
    NVTX_MESSAGE_TYPE_REGISTERED };
enum nvtxPayloadType_t { NVTX_PAYLOAD_UNKNOWN, NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, NVTX_PAYLOAD_TYPE_INT64,
    NVTX_PAYLOAD_TYPE_DOUBLE, NVTX_PAYLOAD_TYPE_UNSIGNED_INT32, NVTX_PAYLOAD_TYPE_INT32, NVTX_PAYLOAD_TYPE_FLOAT };
// clang-format on

struct nvtxEventAttributes_t {
  uint16_t version, size;
  uint32_t category;
  int32_t colorType;
  uint32_t color;
  int32_t payloadType, reserved0;
  union {
    uint64_t ullValue;
    int64_t llValue;
    double dValue;
    uint32_t uiValue;
    int32_t iValue;
    float fValue;
  } payload;
  int32_t messageType;
  union {
    const char* ascii;
    const wchar_t* unicode;
    nvtxStringHandle_t registered;
  } message;
};

#define JITCU_IGNORED_(name_, result_) \
  inline auto name_(...) { return result_; }
// clang-format off
extern "C++" {
JITCU_IGNORED_(nvtxRangePushA, NVTX_NO_PUSH_POP_TRACKING) JITCU_IGNORED_(nvtxRangePushW, NVTX_NO_PUSH_POP_TRACKING)
JITCU_IGNORED_(nvtxRangePushEx, NVTX_NO_PUSH_POP_TRACKING) JITCU_IGNORED_(nvtxRangePop, NVTX_NO_PUSH_POP_TRACKING)
JITCU_IGNORED_(nvtxDomainRangePushEx, NVTX_NO_PUSH_POP_TRACKING)
JITCU_IGNORED_(nvtxDomainRangePop, NVTX_NO_PUSH_POP_TRACKING)
JITCU_IGNORED_(nvtxRangeStartA, nvtxRangeId_t()) JITCU_IGNORED_(nvtxRangeStartW, nvtxRangeId_t())
JITCU_IGNORED_(nvtxRangeStartEx, nvtxRangeId_t()) JITCU_IGNORED_(nvtxDomainRangeStartEx, nvtxRangeId_t())
JITCU_IGNORED_(nvtxRangeEnd, void()) JITCU_IGNORED_(nvtxDomainRangeEnd, void())
JITCU_IGNORED_(nvtxMarkA, void()) JITCU_IGNORED_(nvtxMarkW, void()) JITCU_IGNORED_(nvtxMarkEx, void())
JITCU_IGNORED_(nvtxDomainMarkEx, void()) JITCU_IGNORED_(nvtxDomainDestroy, void())
JITCU_IGNORED_(nvtxDomainCreateA, nvtxDomainHandle_t()) JITCU_IGNORED_(nvtxDomainRegisterStringA, nvtxStringHandle_t())
JITCU_IGNORED_(nvtxInitialize, void()) JITCU_IGNORED_(nvtxNameCategoryA, void())
JITCU_IGNORED_(nvtxNameOsThreadA, void()) JITCU_IGNORED_(nvtxNameCudaDeviceA, void())
JITCU_IGNORED_(nvtxNameCudaStreamA, void()) JITCU_IGNORED_(nvtxNameCudaEventA, void())
}
// clang-format on
#undef JITCU_IGNORED_

#define nvtxRangePush nvtxRangePushA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxMark nvtxMarkA
#define nvtxDomainCreate nvtxDomainCreateA
#define nvtxDomainRegisterString nvtxDomainRegisterStringA
#define nvtxNameCategory nvtxNameCategoryA
#define nvtxNameOsThread nvtxNameOsThreadA
#define nvtxNameCudaDevice nvtxNameCudaDeviceA
#define nvtxNameCudaStream nvtxNameCudaStreamA
#define nvtxNameCudaEvent nvtxNameCudaEventA
