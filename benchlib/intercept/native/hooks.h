/* Every function that the layer hooks: its name, its slot in the dispatch table, its number of
 * arguments, its hook, and the rest of its `Spec`. `route` is passed through for dispatch.c.
 */

#define HOOK(X, route, name, slot, arity, hook, ...) \
    X(name, slot, arity, hook, route, __VA_ARGS__)

/* These are hooked before recording begins too, since what they see or do cannot be made up for. */
#define EARLY(X, route, name, slot, arity, hook, ...) \
    X(name, slot, arity, hook, route, .is_early = true, __VA_ARGS__)

/* These end in the length of the wait list, the wait list, and the event. */
#define ENQUEUE(X, route, name, slot, arity, command, ...)                                        \
    X(name, slot, arity, enqueue, route, .type = CL_COMMAND_##command, .wait_list = arity - 2,    \
      .event = arity - 1, __VA_ARGS__)

#define HOOKS(X, l)                                                                               \
    ENQUEUE(X, l, clEnqueueNDRangeKernel, 59, 9, NDRANGE_KERNEL, )                                \
    ENQUEUE(X, l, clEnqueueTask, 60, 5, TASK, )                                                   \
    ENQUEUE(X, l, clEnqueueNativeKernel, 61, 10, NATIVE_KERNEL, )                                 \
    ENQUEUE(X, l, clEnqueueReadBuffer, 48, 9, READ_BUFFER, .blocking = 2, .size = 4,              \
            .memory = 1, .offset = 3, .host = 5)                                                  \
    ENQUEUE(X, l, clEnqueueWriteBuffer, 49, 9, WRITE_BUFFER, .blocking = 2, .size = 4,            \
            .memory = 1, .offset = 3, .host = 5)                                                  \
    ENQUEUE(X, l, clEnqueueCopyBuffer, 50, 9, COPY_BUFFER, .size = 5, .memory = 1,                \
            .destination = 2, .offset = 3)                                                        \
    ENQUEUE(X, l, clEnqueueFillBuffer, 102, 9, FILL_BUFFER, .size = 5, .memory = 1, .offset = 4)  \
    ENQUEUE(X, l, clEnqueueReadBufferRect, 86, 14, READ_BUFFER_RECT, .blocking = 2, .region = 5,  \
            .memory = 1)                                                                          \
    ENQUEUE(X, l, clEnqueueWriteBufferRect, 87, 14, WRITE_BUFFER_RECT, .blocking = 2,             \
            .region = 5, .memory = 1)                                                             \
    ENQUEUE(X, l, clEnqueueCopyBufferRect, 88, 13, COPY_BUFFER_RECT, .region = 5, .memory = 1,    \
            .destination = 2)                                                                     \
    ENQUEUE(X, l, clEnqueueReadImage, 51, 11, READ_IMAGE, .blocking = 2, .region = 4,             \
            .image = 1, .memory = 1)                                                              \
    ENQUEUE(X, l, clEnqueueWriteImage, 52, 11, WRITE_IMAGE, .blocking = 2, .region = 4,           \
            .image = 1, .memory = 1)                                                              \
    ENQUEUE(X, l, clEnqueueCopyImage, 53, 9, COPY_IMAGE, .region = 5, .image = 1, .memory = 1,    \
            .destination = 2)                                                                     \
    ENQUEUE(X, l, clEnqueueFillImage, 103, 8, FILL_IMAGE, .region = 4, .image = 1, .memory = 1)   \
    ENQUEUE(X, l, clEnqueueCopyImageToBuffer, 54, 9, COPY_IMAGE_TO_BUFFER, .region = 4,           \
            .image = 1, .memory = 1, .destination = 2)                                            \
    ENQUEUE(X, l, clEnqueueCopyBufferToImage, 55, 9, COPY_BUFFER_TO_IMAGE, .region = 5,           \
            .image = 2, .memory = 1, .destination = 2)                                            \
    ENQUEUE(X, l, clEnqueueUnmapMemObject, 58, 6, UNMAP_MEM_OBJECT, .memory = 1)                  \
    ENQUEUE(X, l, clEnqueueMigrateMemObjects, 104, 7, MIGRATE_MEM_OBJECTS, )                      \
    ENQUEUE(X, l, clEnqueueMarkerWithWaitList, 105, 4, MARKER, )                                  \
    ENQUEUE(X, l, clEnqueueBarrierWithWaitList, 106, 4, BARRIER, )                                \
    ENQUEUE(X, l, clEnqueueAcquireGLObjects, 72, 6, ACQUIRE_GL_OBJECTS, )                         \
    ENQUEUE(X, l, clEnqueueReleaseGLObjects, 73, 6, RELEASE_GL_OBJECTS, )                         \
    ENQUEUE(X, l, clEnqueueSVMFree, 128, 8, SVM_FREE, )                                           \
    ENQUEUE(X, l, clEnqueueSVMMemcpy, 129, 8, SVM_MEMCPY, .blocking = 1, .size = 4)               \
    ENQUEUE(X, l, clEnqueueSVMMemFill, 130, 8, SVM_MEMFILL, .size = 4)                            \
    ENQUEUE(X, l, clEnqueueSVMMap, 131, 8, SVM_MAP, .blocking = 1, .size = 4)                     \
    ENQUEUE(X, l, clEnqueueSVMUnmap, 132, 5, SVM_UNMAP, )                                         \
    ENQUEUE(X, l, clEnqueueSVMMigrateMem, 139, 8, SVM_MIGRATE_MEM, )                              \
    HOOK(X, l, clEnqueueMapBuffer, 56, 10, enqueue, .type = CL_COMMAND_MAP_BUFFER,                \
         .blocking = 2, .size = 5, .wait_list = 7, .event = 8, .status = 9, .memory = 1)          \
    HOOK(X, l, clEnqueueMapImage, 57, 12, enqueue, .type = CL_COMMAND_MAP_IMAGE, .blocking = 2,   \
         .region = 5, .image = 1, .wait_list = 9, .event = 10, .status = 11, .memory = 1)         \
    HOOK(X, l, clEnqueueMarker, 62, 2, enqueue, .type = CL_COMMAND_MARKER, .event = 1)            \
    HOOK(X, l, clEnqueueWaitForEvents, 63, 3, enqueue, .type = CL_COMMAND_BARRIER,                \
         .wait_list = 2)                                                                          \
    HOOK(X, l, clEnqueueBarrier, 64, 1, enqueue, .type = CL_COMMAND_BARRIER)                      \
                                                                                                  \
    HOOK(X, l, clFlush, 46, 1, flush, )                                                           \
    HOOK(X, l, clFinish, 47, 1, finish, )                                                         \
    HOOK(X, l, clWaitForEvents, 41, 2, wait_for_events, )                                         \
    HOOK(X, l, clGetEventInfo, 42, 5, get_event_info, )                                           \
    HOOK(X, l, clGetEventProfilingInfo, 45, 5, get_stamp, )                                       \
    EARLY(X, l, clCreateUserEvent, 84, 2, create_user_event, )                                    \
    EARLY(X, l, clSetUserEventStatus, 85, 2, set_user_event, )                                    \
                                                                                                  \
    HOOK(X, l, clCreateContext, 4, 6, make_object, .note = note_context, .type = CONTEXT)         \
    HOOK(X, l, clCreateContextFromType, 5, 5, make_object, .note = note_context, .type = CONTEXT) \
    HOOK(X, l, clRetainContext, 6, 1, retain_object, .type = CONTEXT)                             \
    HOOK(X, l, clReleaseContext, 7, 1, release_object, .type = CONTEXT)                           \
    EARLY(X, l, clCreateCommandQueue, 9, 4, create_queue, )                                       \
    EARLY(X, l, clCreateCommandQueueWithProperties, 123, 4, create_queue_with_properties, )       \
    HOOK(X, l, clRetainCommandQueue, 10, 1, retain_object, .type = QUEUE)                         \
    HOOK(X, l, clReleaseCommandQueue, 11, 1, release_queue, .type = QUEUE)                        \
    EARLY(X, l, clCreateProgramWithSource, 26, 5, create_program, .host = 2)                      \
    EARLY(X, l, clCreateProgramWithBinary, 27, 7, create_program, .host = 4)                      \
    EARLY(X, l, clCreateProgramWithIL, 138, 4, create_program_with_il, )                          \
    EARLY(X, l, clBuildProgram, 30, 6, build, .type = BUILD)                                      \
    EARLY(X, l, clCompileProgram, 98, 9, build, .type = COMPILE)                                  \
    EARLY(X, l, clLinkProgram, 99, 9, build, .type = LINK)                                        \
    HOOK(X, l, clGetProgramInfo, 32, 5, forward, )                                                \
    EARLY(X, l, clCreateKernel, 34, 3, make_object, .note = note_new_kernel, .type = KERNEL)      \
    EARLY(X, l, clCreateKernelsInProgram, 35, 4, create_kernels, )                                \
    EARLY(X, l, clCloneKernel, 137, 2, make_object, .note = note_clone, .type = KERNEL)           \
    HOOK(X, l, clRetainKernel, 36, 1, retain_object, .type = KERNEL)                              \
    HOOK(X, l, clReleaseKernel, 37, 1, release_object, .type = KERNEL)                            \
    HOOK(X, l, clSetKernelArg, 38, 4, set_kernel_argument, .size = 2)                             \
    HOOK(X, l, clSetKernelArgSVMPointer, 134, 3, set_kernel_argument, )                           \
    HOOK(X, l, clCreateBuffer, 14, 5, create_memory, .flags = 1, .size = 2, .host = 3)            \
    HOOK(X, l, clCreateBufferWithProperties, 146, 6, create_memory, .flags = 2, .size = 3,        \
         .host = 4)                                                                               \
    HOOK(X, l, clCreateSubBuffer, 82, 5, make_object, .note = note_view)                          \
    HOOK(X, l, clCreateImage, 96, 6, create_memory, .flags = 1)                                   \
    HOOK(X, l, clCreateImageWithProperties, 147, 7, create_memory, .flags = 2)                    \
    HOOK(X, l, clCreateImage2D, 15, 8, create_memory, .flags = 1)                                 \
    HOOK(X, l, clCreateImage3D, 16, 10, create_memory, .flags = 1)                                \
    HOOK(X, l, clCreatePipe, 124, 6, make_object, .note = note_view)                              \
    HOOK(X, l, clCreateSampler, 22, 5, make_object, .note = note_sampler)                         \
    HOOK(X, l, clCreateSamplerWithProperties, 133, 3, make_object, .note = note_sampler)          \
    HOOK(X, l, clRetainMemObject, 17, 1, retain_object, .type = BUFFER)                           \
    HOOK(X, l, clReleaseMemObject, 18, 1, release_object, .type = BUFFER)                         \
    EARLY(X, l, clSVMAlloc, 126, 4, allocate_svm, )                                               \
    EARLY(X, l, clSVMFree, 127, 2, free_svm, )

/* What the layer calls without hooking it. */
#define UNHOOKED(X)                                                                               \
    X(clGetPlatformIDs, 0) X(clGetPlatformInfo, 1) X(clGetDeviceInfo, 3) X(clGetContextInfo, 8)   \
    X(clGetCommandQueueInfo, 12) X(clSetCommandQueueProperty, 13) X(clGetMemObjectInfo, 20)       \
    X(clGetImageInfo, 21) X(clGetKernelInfo, 39) X(clGetKernelWorkGroupInfo, 40)                  \
    X(clRetainEvent, 43) X(clReleaseEvent, 44)

#define NUMBER_OF_SLOT(name, slot, ...) SLOT_##name = slot,
enum { HOOKS(NUMBER_OF_SLOT, ) UNHOOKED(NUMBER_OF_SLOT) };
#define NAME_OF_SLOT(name, slot, ...) [slot] = #name,
static const char *const slot_names[SLOTS] = {HOOKS(NAME_OF_SLOT, ) UNHOOKED(NAME_OF_SLOT)};
