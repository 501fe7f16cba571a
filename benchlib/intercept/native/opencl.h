/* The little of OpenCL that the layer needs, so that it builds without the headers.
 * A test compares all of it with them.
 *
 * Every argument and result of these functions is an integer or a pointer, and on 64-bit Linux each
 * travels in a register or stack slot of its own. So one type serves for all. The upper half of a
 * 32-bit argument holds anything: read those through INT.
 */

typedef uintptr_t word;
#define INT(value) ((int32_t)(value))

enum { SLOTS = 149 }; /* Those of OpenCL 3.0. */
typedef void (*Function)(void);
typedef struct { Function slots[SLOTS]; } Driver; /* Or the next layer. */

#define ON_HANDLE(driver, name, handle) ((int32_t(*)(word))(driver)->slots[SLOT_##name])(handle)
#define QUERY(driver, name, handle, key, size, value, needed)                                     \
    (INT(((word(*)(word, word, word, void *, size_t *))(driver)->slots[SLOT_##name])(             \
         handle, key, size, value, needed)) == CL_SUCCESS)
/* Reads one value of a known type, and says whether the driver gave it. */
#define GET(driver, name, handle, key, value) \
    QUERY(driver, name, handle, key, sizeof(value), &(value), NULL)

enum {
    CL_SUCCESS = 0, CL_COMPLETE = 0, CL_INVALID_VALUE = -30,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14,

    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1, CL_QUEUE_PROFILING_ENABLE = 2, CL_QUEUE_ON_DEVICE = 4,
    CL_MEM_COPY_HOST_PTR = 32, CL_DEVICE_TYPE_GPU = 4, CL_DEVICE_TYPE = 0x1000,

    CL_PLATFORM_NAME = 0x0902, CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002, CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D, CL_DEVICE_PLATFORM = 0x1031, CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093, CL_MEM_FLAGS = 0x1101, CL_MEM_SIZE = 0x1102,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107, CL_QUEUE_CONTEXT = 0x1090,
    CL_MEM_OFFSET = 0x1108, CL_IMAGE_ELEMENT_SIZE = 0x1111, CL_CONTEXT_DEVICES = 0x1081,
    CL_KERNEL_NUM_ARGS = 0x1191, CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE = 0x11B3,
    CL_KERNEL_PRIVATE_MEM_SIZE = 0x11B4, CL_PROGRAM_SOURCE = 0x1164,
    CL_PROGRAM_DEVICES = 0x1163, CL_PROGRAM_KERNEL_NAMES = 0x1168, CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_EVENT_COMMAND_QUEUE = 0x11D0, CL_EVENT_COMMAND_TYPE = 0x11D1,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3, CL_PROFILING_COMMAND_QUEUED = 0x1280,
    CL_PROFILING_COMMAND_SUBMIT = 0x1281, CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283, CL_LAYER_API_VERSION = 0x4240, CL_LAYER_API_VERSION_100 = 100,

    CL_COMMAND_NDRANGE_KERNEL = 0x11F0, CL_COMMAND_TASK, CL_COMMAND_NATIVE_KERNEL,
    CL_COMMAND_READ_BUFFER, CL_COMMAND_WRITE_BUFFER, CL_COMMAND_COPY_BUFFER, CL_COMMAND_READ_IMAGE,
    CL_COMMAND_WRITE_IMAGE, CL_COMMAND_COPY_IMAGE, CL_COMMAND_COPY_IMAGE_TO_BUFFER,
    CL_COMMAND_COPY_BUFFER_TO_IMAGE, CL_COMMAND_MAP_BUFFER, CL_COMMAND_MAP_IMAGE,
    CL_COMMAND_UNMAP_MEM_OBJECT, CL_COMMAND_MARKER, CL_COMMAND_ACQUIRE_GL_OBJECTS,
    CL_COMMAND_RELEASE_GL_OBJECTS, CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT,
    CL_COMMAND_COPY_BUFFER_RECT, CL_COMMAND_USER, CL_COMMAND_BARRIER, CL_COMMAND_MIGRATE_MEM_OBJECTS,
    CL_COMMAND_FILL_BUFFER, CL_COMMAND_FILL_IMAGE, CL_COMMAND_SVM_FREE, CL_COMMAND_SVM_MEMCPY,
    CL_COMMAND_SVM_MEMFILL, CL_COMMAND_SVM_MAP, CL_COMMAND_SVM_UNMAP, CL_COMMAND_SVM_MIGRATE_MEM,
};
