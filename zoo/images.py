"""Models of pictures and volumes. Weights are random, and networks are made small."""

import importlib

import torch
from torch import Tensor, nn

from zoo.subject import BATCH_AND_LENGTH, BATCH_AND_PICTURE, BATCH_ONLY, Calling, Subject


def _of_any_size(model: nn.Module, *inputs: Tensor) -> Subject:
    return Subject(model, inputs, [BATCH_AND_PICTURE] * len(inputs))


def _photos(side: int) -> Tensor:
    return torch.rand(2, 3, side, side)


def lama() -> Subject:
    source = importlib.import_module("spandrel.architectures.LaMa.__arch.LaMa")
    model = source.LaMa()
    model.model = source.FFCResNetGenerator(input_nc=4, output_nc=3, ngf=16, n_blocks=1)
    holes = torch.bernoulli(torch.full((2, 1, 128, 128), 0.2))
    return _of_any_size(model, _photos(128), holes)


def realesrgan_x2() -> Subject:
    from spandrel.architectures.ESRGAN import ESRGAN

    return _of_any_size(
        ESRGAN(in_nc=12, out_nc=3, num_blocks=1, num_filters=16, scale=4, shuffle_factor=2), _photos(64)
    )


def plksr() -> Subject:
    from spandrel.architectures.PLKSR import PLKSR

    return _of_any_size(PLKSR(upscaling_factor=2, dim=32, n_blocks=2), _photos(96))


def swinir() -> Subject:
    from spandrel.architectures.SwinIR import SwinIR

    model = SwinIR(upscale=2, upsampler="pixelshuffledirect", window_size=8, embed_dim=24, depths=[2], num_heads=[2])
    return _of_any_size(model, _photos(48))


def swin2sr() -> Subject:
    from transformers import Swin2SRConfig, Swin2SRForImageSuperResolution

    config = Swin2SRConfig(depths=[2], num_heads=[2], embed_dim=24)
    return Subject(Swin2SRForImageSuperResolution(config), [_photos(48)], [BATCH_ONLY])


def tresnet() -> Subject:
    from timm.models.tresnet import TResNet

    return _of_any_size(TResNet(layers=[1] * 4, num_classes=10, width_factor=0.5), _photos(128))


def monai_subpixel3d() -> Subject:
    from monai.networks.blocks import SubpixelDownsample, SubpixelUpsample

    down = SubpixelDownsample(spatial_dims=3, in_channels=4, out_channels=4)
    up = SubpixelUpsample(spatial_dims=3, in_channels=32, out_channels=4)
    return _of_any_size(nn.Sequential(down, up), torch.rand(2, 4, 16, 32, 32))


def monai_hilbert() -> Subject:
    from monai.networks.layers import HilbertTransform

    return Subject(HilbertTransform(axis=2), [torch.randn(2, 16, 2000)], [BATCH_AND_LENGTH])


def kornia_fft_conv() -> Subject:
    from kornia.filters import fft_conv

    blur = torch.rand(1, 31, 31)
    return _of_any_size(Calling(lambda image: fft_conv(image, blur, normalized=True)), _photos(256))


def kornia_gaussian() -> Subject:
    from kornia.filters import GaussianBlur2d

    return _of_any_size(GaussianBlur2d(kernel_size=(51, 51), sigma=(8.0, 8.0)), _photos(256))


def _blur(height: int, width: int, taps: int) -> nn.Module:
    from deepinv.physics import BlurFFT

    weights = torch.rand(1, 1, taps, taps)
    return BlurFFT((3, height, width), filter=weights / weights.sum())


def deepinv_blurfft() -> Subject:
    model = Calling(lambda image, blur: blur.prox_l2(image, image, gamma=10.0), blur=_blur(256, 256, taps=15))
    return Subject(model, [_photos(256)], [BATCH_ONLY])


def deepinv_blurfft_1080p() -> Subject:
    model = Calling(lambda image, blur: blur.A(image), blur=_blur(1080, 1920, taps=31))
    return Subject(model, [torch.rand(1, 3, 1080, 1920)])


def fastmri_rss() -> Subject:
    from fastmri import complex_abs, ifft2c, rss

    model = Calling(lambda kspace: rss(complex_abs(ifft2c(kspace)), dim=1))
    return Subject(model, [torch.randn(2, 4, 320, 184, 2)], [{0: "batch", 2: "height", 3: "width"}])


def fastmri_varnet() -> Subject:
    from fastmri.models import VarNet

    columns = torch.arange(64)
    sampled = (columns % 4 == 0) | ((columns >= 28) & (columns < 36))
    mask = sampled.reshape(1, 1, 1, 64, 1).repeat(2, 1, 1, 1, 1)
    model = VarNet(num_cascades=1, sens_chans=4, sens_pools=1, chans=4, pools=1)
    return Subject(model, [torch.randn(2, 4, 64, 64, 2) * mask, mask], [{0: "batch", 2: "height"}, BATCH_ONLY])


def torch_dct_2d() -> Subject:
    from torch_dct import dct_2d, idct_2d

    model = Calling(lambda image, shrink: idct_2d(shrink(dct_2d(image, "ortho")), "ortho"), shrink=nn.Softshrink(0.1))
    return _of_any_size(model, _photos(128))


def diffusers_freeu() -> Subject:
    from diffusers.utils.torch_utils import fourier_filter

    model = Calling(lambda features: fourier_filter(features, threshold=1, scale=0.9))
    return _of_any_size(model, torch.randn(2, 320, 32, 32))


MODELS = [
    lama, realesrgan_x2, plksr, swinir, swin2sr, tresnet, monai_subpixel3d, monai_hilbert, kornia_fft_conv,
    kornia_gaussian, deepinv_blurfft, deepinv_blurfft_1080p, fastmri_rss, fastmri_varnet, torch_dct_2d, diffusers_freeu,
]  # fmt: skip
