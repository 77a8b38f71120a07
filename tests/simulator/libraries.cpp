// cuBLAS, cuDNN and NCCL, as their manuals define the calls that Tallow and candle make. Products are never rounded to
// half precision.

#include <cublas_v2.h>
#include <cudnn.h>
#include <curand.h>
#include <nccl.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>

#include "simulator.h"

curandStatus_t curandCreateGenerator(curandGenerator_t*, curandRngType_t) { return CURAND_STATUS_SUCCESS; }
curandStatus_t curandDestroyGenerator(curandGenerator_t) { return CURAND_STATUS_SUCCESS; }
curandStatus_t curandSetStream(curandGenerator_t, cudaStream_t) { return CURAND_STATUS_SUCCESS; }
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t, unsigned long long) { return CURAND_STATUS_SUCCESS; }

// What a call leaves in the first bytes of its workspace is NaNs.
constexpr size_t WORKSPACE_BYTES = 4096;

struct cublasContext {
    int gpu;
    CUstream stream;
    void* workspace;
};

// Column-major, and one of a series.
template <class T> struct Matrix {
    T* start;
    long leading, stride;
    bool is_transposed;

    T& at(long batch, long row, long column) const {
        return start[batch * stride + (is_transposed ? column + row * leading : row + column * leading)];
    }
    bool fits(long count, long rows, long columns) const {
        if (count * rows * columns) require_on_gpu(start, sizeof(T) * (&at(count - 1, rows - 1, columns - 1) + 1 - start));
        return leading >= std::max(1L, is_transposed ? columns : rows);
    }
};

template <class T>
cublasStatus_t multiply(cublasContext handle, int count, int m, int n, int k, T alpha, T beta, Matrix<const T> a,
                        Matrix<const T> b, Matrix<T> c) {
    ENTER;
    require(handle.gpu == current_gpu() && beta == 0, "the handle is of another GPU, or beta is not 0");
    if (!a.fits(count, m, k) || !b.fits(count, k, n) || !c.fits(count, m, n)) return CUBLAS_STATUS_INVALID_VALUE;
    handle.stream->add([=] {
        if (handle.workspace) memset(handle.workspace, 0xff, WORKSPACE_BYTES);
        for (long at = 0; at < (long)count * m * n; at++) {
            long batch = at / m / n, row = at % m, column = at / m % n;
            double sum = 0;
            for (long inner = 0; inner < k; inner++) sum += a.at(batch, row, inner) * b.at(batch, inner, column);
            c.at(batch, row, column) = alpha * sum;
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

#define BLAS(...) { ENTER; __VA_ARGS__; return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasCreate(cublasHandle_t* handle) BLAS(*handle = new cublasContext{current_gpu()})
cublasStatus_t cublasDestroy(cublasHandle_t handle) BLAS(delete handle)
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) BLAS(*handle = {handle->gpu, stream})
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* start, size_t bytes) BLAS(require_on_gpu(handle->workspace = start, bytes))

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType type, int lda, long long stride_a,
                                          const void* b, cudaDataType, int ldb, long long stride_b, const void* beta, void* c,
                                          cudaDataType, int ldc, long long stride_c, int count, cublasComputeType_t, cublasGemmAlgo_t) {
    require(type == CUDA_R_32F, "only f32 and f64 are simulated");
    return multiply<float>(*handle, count, m, n, k, *(float*)alpha, *(float*)beta, {(float*)a, lda, stride_a, op_a != CUBLAS_OP_N},
                           {(float*)b, ldb, stride_b, op_b != CUBLAS_OP_N}, {(float*)c, ldc, stride_c});
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                                         const double* alpha, const double* a, int lda, long long stride_a, const double* b, int ldb,
                                         long long stride_b, const double* beta, double* c, int ldc, long long stride_c, int count) {
    return multiply<double>(*handle, count, m, n, k, *alpha, *beta, {a, lda, stride_a, op_a != CUBLAS_OP_N},
                            {b, ldb, stride_b, op_b != CUBLAS_OP_N}, {c, ldc, stride_c});
}

// Its axes are named as count, channels and space, but lie channels last.
struct Shape {
    std::vector<int> axes;

    long cells() const { long cells = 1; for (size_t axis = 2; axis < axes.size(); axis++) cells *= axes[axis]; return cells; }
    long elements() const { return cells() * axes[0] * axes[1]; }
    void set(cudnnTensorFormat_t format, int rank, const int* lengths) {
        require(format == CUDNN_TENSOR_NHWC && rank >= 4, "only images with channels last are simulated");
        axes.assign(lengths, lengths + rank);
    }
};
struct cudnnContext { CUstream stream; };
struct cudnnTensorStruct : Shape {};
struct cudnnFilterStruct : Shape {};
struct cudnnConvolutionStruct { std::vector<int> pads, strides, dilations; int groups = 1; };

// Sets `operands[unknown]` from the other two of images, filters and responses.
static cudnnStatus_t convolve(cudnnHandle_t handle, cudnnConvolutionStruct how, Shape x, Shape w, Shape y,
                              std::vector<const void*> operands, int unknown, void* workspace) {
    ENTER;
    bool fits = x.axes[0] == y.axes[0] && x.axes[1] == w.axes[1] * how.groups && y.axes[1] == w.axes[0];
    for (size_t axis = 0; axis < how.pads.size(); axis++) {
        int room = x.axes[axis + 2] + 2 * how.pads[axis] - (w.axes[axis + 2] - 1) * how.dilations[axis] - 1;
        fits &= how.pads[axis] >= 0 && room >= 0 && y.axes[axis + 2] == 1 + room / how.strides[axis];
    }
    if (!fits) return CUDNN_STATUS_BAD_PARAM;
    long sizes[] = {x.elements(), w.elements(), y.elements()}, depth = w.axes[1], count = w.axes[0], taps = w.cells();
    for (int at = 0; at < 3; at++) require_on_gpu(operands[at], sizeof(float) * sizes[at]);
    require_on_gpu(workspace, WORKSPACE_BYTES);
    handle->stream->add([=] {
        memset(workspace, 0xff, WORKSPACE_BYTES);
        std::vector<double> sums(sizes[unknown]);
        for (long at = 0; at < y.axes[0] * y.cells() * taps; at++) {
            long output = at / taps, tap = at % taps, cell = 0, stride = 1;
            bool is_inside = true;
            for (size_t axis = how.pads.size(); axis-- > 0; output /= y.axes[axis + 2], tap /= w.axes[axis + 2]) {
                long place = output % y.axes[axis + 2] * how.strides[axis] + tap % w.axes[axis + 2] * how.dilations[axis] - how.pads[axis];
                is_inside &= place >= 0 && place < x.axes[axis + 2];
                cell += place * stride, stride *= x.axes[axis + 2];
            }
            const int first = (unknown + 1) % 3, second = (unknown + 2) % 3;
            for (long filter = 0; is_inside && filter < count; filter++) {
                long image = (output * stride + cell) * x.axes[1] + filter / (count / how.groups) * depth;
                long places[] = {image, (filter * taps + at % taps) * depth, at / taps * count + filter};
                for (long channel = 0; channel < depth; channel++, places[0]++, places[1]++)
                    sums[places[unknown]] += ((float*)operands[first])[places[first]] * ((float*)operands[second])[places[second]];
            }
        }
        std::copy(sums.begin(), sums.end(), (float*)operands[unknown]);
    });
    return CUDNN_STATUS_SUCCESS;
}

#define DNN(...) { __VA_ARGS__; return CUDNN_STATUS_SUCCESS; }
#define OWNED(Name, Struct) \
    cudnnStatus_t cudnnCreate##Name(Struct** own) DNN(*own = new Struct{}) \
    cudnnStatus_t cudnnDestroy##Name(Struct* own) DNN(delete own)
#define RANKED(Pass, Perf, Algorithm, First, Second, Result) \
    cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(cudnnHandle_t, First, Second, cudnnConvolutionStruct*, Result, int, \
                                                          int* count, Perf* ranked) \
        DNN(*count = 1, *ranked = {}, ranked->determinism = CUDNN_DETERMINISTIC) \
    cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(cudnnHandle_t, First, Second, cudnnConvolutionStruct*, Result, \
                                                           Algorithm, size_t* bytes) DNN(*bytes = WORKSPACE_BYTES)
using Images = cudnnTensorStruct*;
using Filters = cudnnFilterStruct*;
using Convolution = cudnnConvolutionStruct*;
OWNED(, cudnnContext)
OWNED(TensorDescriptor, cudnnTensorStruct)
OWNED(FilterDescriptor, cudnnFilterStruct)
OWNED(ConvolutionDescriptor, cudnnConvolutionStruct)
RANKED(Forward, cudnnConvolutionFwdAlgoPerf_t, cudnnConvolutionFwdAlgo_t, Images, Filters, Images)
RANKED(BackwardData, cudnnConvolutionBwdDataAlgoPerf_t, cudnnConvolutionBwdDataAlgo_t, Filters, Images, Images)
RANKED(BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t, cudnnConvolutionBwdFilterAlgo_t, Images, Images, Filters)

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) DNN(handle->stream = stream)
cudnnStatus_t cudnnSetTensorNdDescriptorEx(Images own, cudnnTensorFormat_t format, cudnnDataType_t, int rank, const int* axes)
    DNN(own->set(format, rank, axes))
cudnnStatus_t cudnnSetFilterNdDescriptor(Filters own, cudnnDataType_t, cudnnTensorFormat_t format, int rank, const int* axes)
    DNN(own->set(format, rank, axes))
cudnnStatus_t cudnnSetConvolutionNdDescriptor(Convolution own, int rank, const int* pads, const int* strides, const int* dilations,
                                              cudnnConvolutionMode_t, cudnnDataType_t)
    DNN(*own = {{pads, pads + rank}, {strides, strides + rank}, {dilations, dilations + rank}})
cudnnStatus_t cudnnSetConvolutionGroupCount(Convolution own, int groups) DNN(own->groups = groups)
cudnnStatus_t cudnnSetConvolutionMathType(Convolution, cudnnMathType_t) DNN()

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void*, Images x, const void* xs, Filters w, const void* ws, Convolution how,
                                      cudnnConvolutionFwdAlgo_t, void* workspace, size_t, const void*, Images y, void* ys) {
    return convolve(handle, *how, *x, *w, *y, {xs, ws, ys}, 2, workspace);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void*, Filters w, const void* ws, Images y, const void* ys, Convolution how,
                                           cudnnConvolutionBwdDataAlgo_t, void* workspace, size_t, const void*, Images x, void* xs) {
    return convolve(handle, *how, *x, *w, *y, {xs, ws, ys}, 0, workspace);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void*, Images x, const void* xs, Images y, const void* ys, Convolution how,
                                             cudnnConvolutionBwdFilterAlgo_t, void* workspace, size_t, const void*, Filters w, void* ws) {
    return convolve(handle, *how, *x, *w, *y, {xs, ws, ys}, 1, workspace);
}

// One worker's call, with its place in its stream.
struct Part { float* values; size_t count; ncclRedOp_t op; CUstream stream; size_t place; };
struct Sum { std::vector<Part> parts; bool is_done; };
// The threads of one process that sum together.
struct Clique { std::deque<Sum> sums; std::vector<int> gpus; std::condition_variable_any grown; };
struct ncclComm { Clique* clique; size_t size, rank, sums; int gpu; };

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) { return *(Clique**)id = new Clique, ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t own) { return delete own, ncclSuccess; }
ncclResult_t ncclCommAbort(ncclComm_t own) { return ncclCommDestroy(own); }

ncclResult_t ncclCommInitRank(ncclComm_t* own, int size, ncclUniqueId id, int rank) {
    ENTER;
    Clique* clique = *(Clique**)&id;
    if (std::count(clique->gpus.begin(), clique->gpus.end(), current_gpu())) return ncclInvalidUsage;
    clique->gpus.push_back(current_gpu());
    *own = new ncclComm{clique, (size_t)size, (size_t)rank, 0, current_gpu()};
    return ncclSuccess;
}

static void perform(Sum& sum) {
    if (std::exchange(sum.is_done, true)) return;
    for (Part& part : sum.parts) part.stream->run_until(part.place);
    for (size_t at = 0; at < sum.parts[0].count; at++) {
        float total = sum.parts[0].values[at];
        for (auto part = sum.parts.begin() + 1; part != sum.parts.end(); part++)
            total = part->op == ncclSum ? total + part->values[at] : std::max(total, part->values[at]);
        for (Part& part : sum.parts) part.values[at] = total;
    }
}

// It waits for all to call, as the real one may.
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t, ncclRedOp_t op, ncclComm_t own, cudaStream_t stream) {
    std::unique_lock<std::recursive_mutex> entered(machine);
    require(from == to && own->gpu == current_gpu() && !stream->graph, "a sum must be in place, on its GPU and not captured");
    require_on_gpu(to, sizeof(float) * count);
    require(!is_pooled(to), "NCCL may read this memory from another GPU, which its pool does not allow");
    auto& sums = own->clique->sums;
    if (sums.size() == own->sums) sums.push_back({std::vector<Part>(own->size)});
    Sum& sum = sums[own->sums++];
    sum.parts[own->rank] = {(float*)to, count, op, stream, stream->length()};
    stream->add([&sum] { perform(sum); });
    own->clique->grown.notify_all();
    auto is_here = [&](Part& part) { return part.stream && part.count == count && part.op == op; };
    auto are_all_here = [&] { return std::all_of(sum.parts.begin(), sum.parts.end(), is_here); };
    require(own->clique->grown.wait_for(entered, std::chrono::seconds(60), are_all_here), "not all workers begin this sum alike");
    return ncclSuccess;
}
