"""The lines of PyTorch from which random models are composed.

Each takes `x`, of shape (batch, channels, length), and makes a new `x`. Besides `x`, a line sees its sizes `b`, `c` and
`n`, and a random `kernel(*shape)`. `<a|b>` stands for a random choice, and a comparison has spaces around it.
`rounded` marks a result that has the error of an FFT in PyTorch too, so that the comparison allows for it.
"""

_NORM = "norm=<None|'ortho'|'forward'>"

TRANSFORMS = [
    f"x = rounded(fft.<fft|ifft>(x, <None|None|8|21|2 * n>, <-1|-1|1|0>, {_NORM}))",
    f"x = rounded(fft.<rfft|ihfft>(x.real, <None|None|16|n + 3>, {_NORM}))",
    f"x = rounded(fft.<irfft|hfft>(x, <None|n|2 * n - 1|12>, {_NORM}))",
    "x = rounded(fft.<fft|rfft>(x.real, <axis|dim>=<0|1|-1>))",
    f"x = rounded(fft.<fft2|ifft2|fftn|ifftn>(x, {_NORM}))",
    "x = rounded(fft.irfft2(fft.rfft2(x.real)[..., :<2|5|n // 2>], s=(c, n)))",
    "x = fft.<fftshift|ifftshift>(fft.<fft2|ifft2>(fft.<fftshift|ifftshift>(x, <None|-1|(1, 2)>)), <None|1|(1, 2)>); "
    "x = rounded(x)",
    "y = fft.<fft|ifft|fft2>(x.roll(<0|1|-3|n // 2>, -1) <*|/> <2|-0.5>)<|.roll(2, -1)|[..., 1:]|.flip(1)|[:, :1]>; "
    "x = rounded(<y.abs()|y.abs() ** 2|y.real ** 2 + y.imag ** 2|(y * y.conj()).real|y.real / 3|y.abs() + y.real>)",
    "y = fft.<fft|fft2>(x); x = rounded(y[..., :<1|2>] <*|+> y[:, <:|-1:>, <-1:|n // 2:n // 2 + 1>])",
    "y = fft.rfft(x.real) * <kernel(c, 1)|fft.rfft(x.real[:1].cos())|fft.rfft(kernel(3), n).conj()> "
    "<|/ (2 + kernel(c, 1) ** 2)|/ n|* 2>; x = rounded(fft.irfft(y, <n|n|None>)<|[..., 1:]|[-1:]|.roll(1, 1)>)",
    "y = fft.fftshift(fft.fft(x), -1) * <x.abs()|x[:1, :1]|1j>; "
    "x = rounded(fft.ifft(fft.<fftshift|ifftshift>(y, -1)))<|.real>",
    "y = F.pad(x.real, (<0|2|3>, <0|3>), <'constant'|'reflect'|'circular'|'replicate'>)[:, <0|-1>]; "
    "y = torch.stft(y, 8, <2|3>, window=kernel(8), center=<True|False>, pad_mode=<'constant'|'reflect'>, "
    "return_complex=True); x = rounded(y<|[..., :-1]|[..., 1:]|[:, :3]|[:, 1:]|.mT><|.abs()|.abs().square().mT>)",
    "x = rounded(fft.<rfft|fft>(x.real[:, 0].unfold(-1, 6, <2|7>) <* kernel(6)|* kernel(1)|>, <None|8|4>))",
    "y = fft.irfft(x, 6, 1) <* kernel(6, 1)|* kernel(1, 1)|>; hop, pad = <1|2|7>, <0|1>; "
    "y = F.fold(y, (1, (n - 1) * hop + 6 - 2 * pad), (1, 6), stride=(1, hop), padding=(0, pad)); "
    "x = rounded(y[:, 0, :, <|1>:<|-1>])",
    "x = fft.<fftshift|ifftshift>(x, <None|-1|(0, 2)|1>)",
    "x = x * fft.fftfreq(n, <1.0|0.5>, dtype=x.real.dtype)",
    "x = x * torch.<hann|hamming|blackman>_window(n, periodic=<True|False>, dtype=x.real.dtype)",
    "x = rounded(torch.stft(x.real[:, 0], <8|12|16>, <2|3|4>, window=kernel(8), win_length=8, center=<True|False>, "
    "normalized=<True|False>, return_complex=True))",
    "x = rounded(torch.istft(torch.stft(x.real[:, 0], 8, 2, window=kernel(8).abs() + 1, return_complex=True) * <1|1j>, "
    "8, 2, window=kernel(8).abs() + 1, length=<None|n>))[:, None]",
]

COMPLEX_ARITHMETIC = [
    "x = x * <1j|(2 - 1j)|-1|x.conj()|x.flip(-1)|torch.complex(kernel(c, 1), kernel(c, 1))>",
    "x = x + <1j|1e-8|x.conj()|x.roll(1, -1)|x.sum(1, keepdim=True)|x.mean(<0|-1>, keepdim=True)>",
    "x = x / (<x.abs()|x * x.conj()|x.abs() * 1j> + <1|0.1>)",
    "x = x.<abs()|real|conj()|angle()|conj().angle()|sgn()|square()|neg()>",
    "x = (x + 0j).<imag|conj().imag|exp().real|sqrt()|angle()>",
    "x = torch.<complex|polar>(x.real, x.real.<flip(-1)|tanh()|neg()>)",
    "x = torch.atan2(<-|>x.real.diff(), x.real[..., 1:])",
    "x = torch.<log(x.abs() + 1e-8)|log1p(x.abs())|tanh(x.real)|relu(x.real)|sign(x.real)>",
    "x = x * x.real.<gt|le>(<0|0.5>)",
    "x = torch.where(x.real > 0, x, <0|-x|x.flip(1)>)",
    "x = torch.einsum('bcn,dc->bdn', x, kernel(<1|3>, c).to(x.dtype))",
    "x = (x.transpose(1, 2)<|.contiguous()> @ kernel(c, <1|2>).to(x.dtype)).transpose(1, 2)",
    "x = x.cumsum(<0|1|-1>)",
]

VIEWS = [
    "x = x.<flip(0)|flip(1, 2)|roll(<1|-2|n // 2>, -1)|roll(1, 0)|contiguous()|repeat(1, 2, 1)|repeat(2, 1, 1)>",
    "x = x.transpose(0, 2).<contiguous()|clone()>.transpose(0, 2)",
    "x = x.reshape(<b, 1, -1|1, c, -1|-1, 1, n|b * c, 1, n|b, c, n>)",
    "x = x.unfold(-1, <2|3>, <1|2>).<sum(-1)|flatten(2)>",
    "x = x.squeeze(<|0|-1|(0, 1)>).sum(0).reshape(1, 1, -1)",
    "x = x[:, :1].expand(<b|-1>, 3, <n|-1>) + x[<:1|-1:>, :1]",
    "x = torch.cat([x, x.real[<:|::2>]], 0)",
    "x = torch.<cat|stack>([x, 2 * x], <1|2>).reshape(b, -1, n)",
    "x = F.pad(x, (<0|1|2>, <1|2|3>), <'constant'|'reflect'|'circular'|'replicate'>)",
    "x = F.pad(x, (<0|-1|2>, <-1|n // 3|-n % 4>))",
    "x = F.interpolate(x.real, <scale_factor=2|scale_factor=0.7|size=7|size=n + 1>, "
    "mode=<'nearest'|'linear'|'linear', align_corners=True>)",
    "x = F.<avg|max>_pool1d(x.real, <2|3>, ceil_mode=<True|False>)",
    "x = SpaceToDepth((<2|3>,), <'crd'|'dcr'>)(x.real)",
]

INDEXING = [
    "x = x[..., <|1|2|-3|-50|n // 2>:<|-1|2|7|50|n // 2 + 1>:<|1|2|3>]",
    "x = x[<:1|1:|:2|-1:|::2>]",
    "x = x[..., <[0, 0, 2]|[-1, 1]|torch.arange(n) // 2|torch.arange(n).flip(0)>]",
    "x = x[..., :int(n * <0.7|0.3|0.5>) + 1]",
    "x = x.clone(); x[..., <:2|-3:|1::2|0|-1|n // 2:>] <=|*=|+=> <0|2|x.sum()>",
    "x = x.clone(); x[<0|-1|:, 0>] = x[<-1|0>, 0]",
    "y = torch.zeros_like(x); y[..., :<2|3>] = x[..., :1]; y[..., -<2|3>:] <=|+=> x[..., -1:]; x = y",
    "y = torch.zeros_like(x + 0j); y[..., :3] = x[..., :3]; y[..., -3:] = x[..., -3:]; x = rounded(fft.ifft(y))",
    "x = x.real.index_add(1, <torch.arange(c)|torch.zeros(c, dtype=torch.long)>, x.real.sin())",
    "x = x.real.index_put((torch.arange(b)<| // 2>,), x.real.cos(), accumulate=True)",
]

_ON_SIZES = "<n % 2|n % 4 != 0|not n % 3|n > 20|n == 16|9 < n <= 32|n in (8, 17)|n % 2 and b > 1|(b, n) != (2, 32)>"
_ARM = (
    "<F.pad(x, (0, 4 - n % 4))|F.pad(x, (20 - n, 1))|x[..., 1:]|x[..., :-(n % 4)]|x[..., -16:]|x.flip(-1)|x[:1]|x|"
    "torch.cat([x.new_zeros(b, c, 1 + n % 2), x], -1)|torch.cat([x, x[..., -1:]], 2)|rounded(fft.fft(x)).real|"
    "F.interpolate(x.real, size=n + n % 2)>"
)
BRANCHES = [
    f"if {_ON_SIZES}:\n  x = {_ARM}\nelif {_ON_SIZES}:\n  <x =|return> {_ARM}",
    f"p = 0\nif {_ON_SIZES}:\n  p = <1|4 - n % 4|n // 2>\n  x = F.pad(x, (0, p))\n"
    "x = x.flip(-1)\nif p:\n  x = x[..., :-p]",
    f"x = x * 2\ny = {_ARM} if {_ON_SIZES} else x\n<x|y> += 1\nx = <x|y|x.sum() + y>",
    "x = -x if <b == 1|n == 1|b > 2|n % 2 == 0|n % 8 != 0|n >= 2|b * n < 40|n // 16 == 1|n / b > 9|b != n> else x",
    "x = 2 * x if <b == 1|b < 2|n % 4 == 1> <and|or> <n > 40|n < 9|b == 3> else x",
    "x = F.pad(x, (0, <4|16> - n % 4)) if n % 4 else x",
    "x = x / <n|b|max(n, 20)|min(b, 2)|n ** 0.5|(n // 8 + 1)>",
    "x = x * int(<b * n / n|n / 8|math.log2(n)>)",
    "x = x[..., :<min(n, 16)|n - n % 4|max(n // 2, 1)>]",
    "x = sum(x.<chunk(2, -1)|split(16, -1)|unbind(0)>[:1]).reshape(-1, c, 1) + 1",
]

_LARGE = "kernel(<1|2>, c, <129|257>)"
_SPECTRA = "X, K = fft.rfft(x.real, <2 * n + 8|n + 8|n + 4|64>), kernel(c, 9); K = fft.rfft(K, 2 * (X.shape[-1] - 1))"
CONVOLUTIONS = [
    f"x = F.conv1d(F.pad(x.real, (600, 900)), {_LARGE}<|.abs()>, stride=<1|1|2>)",
    f"x = (F.conv1d(F.pad(x.abs(), (600, 900)), {_LARGE}.abs()) <!= 0|** 0.5>).to(x.real.dtype)",
    f"x = F.conv1d(F.pad(x.abs(), (900, 600)), {_LARGE}.abs()); x = <x / (x + 1e-8)|(x * 1e8).tanh()|(x + 1e-9).log()>",
    "x = rounded(convn(x, kernel(c, <1|4|33>), <'full'|'same'|'valid'>, -1))",
    f"{_SPECTRA}; Y = <X * K|K * X * 0.5|X * K.conj()|X * K / n|X * K * 1j>; "
    "x = rounded(fft.irfft(Y))[..., <|4|8>:<n|n + 4|>]",
    f"{_SPECTRA}; x = rounded(fft.irfft(X * K + 1e-6 * <X * X * X.conj() * K|X|X.sum(0) * K>))[..., :n]",
    f"{_SPECTRA}; Y = X * K; Y[<..., 0|0|:, 0>] *= 0.99; x = rounded(fft.irfft(Y))[..., :n]",
]

KINDS = [TRANSFORMS, COMPLEX_ARITHMETIC, VIEWS, INDEXING, BRANCHES, CONVOLUTIONS]
