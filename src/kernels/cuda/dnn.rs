//! The calls of cuDNN, for convolutions with even padding whose images and filters are channels last.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::cudnn::sys::{cudnnDataType_t, cudnnDeterminism_t, cudnnMathType_t, cudnnStatus_t};
use cudarc::cudnn::{result, sys};
use cudarc::driver::sys::CUstream;

use super::{Address, Checked, Pass};
use crate::diag::Result;
use crate::kernels::{Filters, Slide};

const MOST_WORKSPACE_BYTES: usize = 1 << 29;

#[derive(Clone, Copy)]
enum Algorithm {
    Image(sys::cudnnConvolutionBwdDataAlgo_t),
    Filters(sys::cudnnConvolutionBwdFilterAlgo_t),
    Response(sys::cudnnConvolutionFwdAlgo_t),
}

/// The descriptors and the algorithm for one number of images.
pub(super) struct Prepared {
    /// Unique in this process.
    pub id: u64,
    images: sys::cudnnTensorDescriptor_t,
    weights: sys::cudnnFilterDescriptor_t,
    responses: sys::cudnnTensorDescriptor_t,
    convolution: sys::cudnnConvolutionDescriptor_t,
    algorithm: Option<Algorithm>,
    pub workspace_bytes: usize,
}

// SAFETY: descriptors are plain host data that is not changed once it is set up.
unsafe impl Send for Prepared {}
// SAFETY: as above.
unsafe impl Sync for Prepared {}

impl Prepared {
    /// `None` if cuDNN has no deterministic algorithm for it.
    pub fn new(dnn: &Dnn, of: &Filters, pass: Pass, uses_tensor_cores: bool, count: usize) -> Result<Option<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut this = Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            images: result::create_tensor_descriptor().checked()?,
            weights: result::create_filter_descriptor().checked()?,
            responses: result::create_tensor_descriptor().checked()?,
            convolution: result::create_convolution_descriptor().checked()?,
            algorithm: None,
            workspace_bytes: 0,
        };
        this.describe(of, uses_tensor_cores, count)?;
        let Some((algorithm, bytes)) = this.choose(dnn, pass) else { return Ok(None) };
        (this.algorithm, this.workspace_bytes) = (Some(algorithm), bytes);
        Ok(Some(this))
    }

    fn describe(&self, of: &Filters, uses_tensor_cores: bool, count: usize) -> Result<()> {
        let Filters { ref window, channels, count: filters, groups } = *of;
        // cuDNN wants two spatial axes at least.
        let unit = Slide { input: 1, output: 1, size: 1, stride: 1, dilation: 1, before: 0 };
        let slides: Vec<Slide> = (window.0.len()..2).map(|_| unit).chain(window.0.iter().copied()).collect();
        let ints = |leading: &[usize], each: fn(&Slide) -> usize| {
            leading
                .iter()
                .copied()
                .chain(slides.iter().map(each))
                .map(i32::try_from)
                .collect::<Result<Vec<_>, _>>()
                .checked()
        };
        let (float, rank, format) =
            (cudnnDataType_t::CUDNN_DATA_FLOAT, slides.len() as i32, sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC);
        // The default is TF32 on tensor cores, which holds both half formats exactly, with the range of f32.
        let math =
            if uses_tensor_cores { cudnnMathType_t::CUDNN_DEFAULT_MATH } else { cudnnMathType_t::CUDNN_FMA_MATH };
        let tensors = [
            (self.images, ints(&[count, channels], |slide| slide.input)?),
            (self.responses, ints(&[count, filters], |slide| slide.output)?),
        ];
        let (pads, strides, dilations) = (
            ints(&[], |slide| slide.before as usize)?,
            ints(&[], |slide| slide.stride)?,
            ints(&[], |slide| slide.dilation)?,
        );
        let (sizes, mode) = (
            ints(&[filters, channels / groups], |slide| slide.size)?,
            sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
        );
        // SAFETY: the descriptors are new, and each list has the length that is passed with it.
        unsafe {
            for (descriptor, dims) in tensors {
                sys::cudnnSetTensorNdDescriptorEx(descriptor, format, float, rank + 2, dims.as_ptr())
                    .result()
                    .checked()?;
            }
            result::set_filternd_descriptor(self.weights, float, format, rank + 2, sizes.as_ptr()).checked()?;
            result::set_convolutionnd_descriptor(
                self.convolution,
                rank,
                pads.as_ptr(),
                strides.as_ptr(),
                dilations.as_ptr(),
                mode,
                float,
            )
            .checked()?;
            result::set_convolution_group_count(self.convolution, groups as i32).checked()?;
            result::set_convolution_math_type(self.convolution, math).checked()
        }
    }

    /// Takes the first deterministic algorithm that cuDNN ranks. Timing them would make runs differ from each other.
    fn choose(&self, dnn: &Dnn, pass: Pass) -> Option<(Algorithm, usize)> {
        let (handle, Self { images: x, weights: w, responses: y, convolution: c, .. }) = (dnn.0, self);
        macro_rules! first_ranked {
            ($kind:ident, $entry:ident, $rank:ident, $measure:ident, $($descriptor:expr),*) => {{
                let (mut ranked, mut count) = ([const { MaybeUninit::<sys::$entry>::zeroed() }; 16], 0);
                // SAFETY: cuDNN fills as many entries as it says, and at most as many as there is room for.
                unsafe {
                    sys::$rank(handle, $(*$descriptor,)* 16, &mut count, ranked.as_mut_ptr().cast()).result().ok()?;
                    ranked[..count as usize].iter().map(|entry| entry.assume_init_ref()).find_map(|entry| {
                        let is_sound = entry.status == cudnnStatus_t::CUDNN_STATUS_SUCCESS && entry.determinism == cudnnDeterminism_t::CUDNN_DETERMINISTIC;
                        let mut bytes = 0;
                        sys::$measure(handle, $(*$descriptor,)* entry.algo, &mut bytes).result().ok()?;
                        (is_sound && bytes <= MOST_WORKSPACE_BYTES).then_some((Algorithm::$kind(entry.algo), bytes))
                    })
                }
            }};
        }
        #[rustfmt::skip]
        let chosen = match pass {
            Pass::Image => first_ranked!(
                Image, cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                cudnnGetConvolutionBackwardDataWorkspaceSize, w, y, c, x
            ),
            Pass::Filters => first_ranked!(
                Filters, cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                cudnnGetConvolutionBackwardFilterWorkspaceSize, x, y, c, w
            ),
            Pass::Response => first_ranked!(
                Response, cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7,
                cudnnGetConvolutionForwardWorkspaceSize, x, w, c, y
            ),
        };
        chosen
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: the descriptors are ours.
        let _ = unsafe {
            [
                result::destroy_tensor_descriptor(self.images),
                result::destroy_tensor_descriptor(self.responses),
                result::destroy_filter_descriptor(self.weights),
                result::destroy_convolution_descriptor(self.convolution),
            ]
        };
    }
}

pub struct Dnn(sys::cudnnHandle_t);

// SAFETY: a handle may be used from any thread, by one at a time.
unsafe impl Send for Dnn {}

impl Dnn {
    pub fn new() -> Result<Self> {
        result::create_handle().checked().map(Self)
    }

    /// # Safety
    /// `addresses` must be of the images, filters, responses and workspace, on the device and of the prepared sizes.
    pub(super) unsafe fn convolve(&self, prepared: &Prepared, addresses: &[Address], stream: CUstream) -> Result<()> {
        let [x, w, y, workspace] = std::array::from_fn(|index| addresses[index] as *mut c_void);
        let Prepared { images, weights, responses, convolution, workspace_bytes: bytes, .. } = *prepared;
        let [one, zero] = [&1f32, &0f32].map(|number| std::ptr::from_ref(number).cast());
        // SAFETY: the caller's promise.
        unsafe {
            result::set_stream(self.0, stream.cast()).checked()?;
            #[rustfmt::skip]
            let done = match prepared.algorithm.expect("an algorithm is chosen when it is prepared") {
                Algorithm::Image(how) => result::convolution_backward_data(
                    self.0, one, weights, w, responses, y, convolution, how, workspace, bytes, zero, images, x,
                ),
                Algorithm::Filters(how) => result::convolution_backward_filter(
                    self.0, one, images, x, responses, y, convolution, how, workspace, bytes, zero, weights, w,
                ),
                Algorithm::Response(how) => result::convolution_forward(
                    self.0, one, images, x, weights, w, convolution, how, workspace, bytes, zero, responses, y,
                ),
            };
            done.checked()
        }
    }
}

impl Drop for Dnn {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { result::destroy_handle(self.0) };
    }
}
