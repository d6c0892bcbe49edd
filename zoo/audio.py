"""Models of sound. Weights are random, and networks are made small, unless a docstring says otherwise."""

import torch
from torch import Tensor, nn

from zoo.subject import BATCH_AND_LENGTH, Calling, Subject, skip_package_init, sound

RATE = 16000


def _of_any_length(model: nn.Module, *inputs: Tensor) -> Subject:
    return Subject(model, inputs, [BATCH_AND_LENGTH] * len(inputs))


def ta_melspectrogram() -> Subject:
    from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

    mel = MelSpectrogram(RATE, n_fft=400, hop_length=160, n_mels=80)
    return _of_any_length(nn.Sequential(mel, AmplitudeToDB()), sound(2, 3 * RATE))


def ta_griffinlim() -> Subject:
    from torchaudio.transforms import GriffinLim

    return _of_any_length(GriffinLim(n_fft=512, n_iter=2, rand_init=False), torch.rand(2, 257, 100))


def ta_fftconvolve() -> Subject:
    from torchaudio.transforms import FFTConvolve

    signal, response = sound(2, 3 * RATE), sound(2, RATE // 2)
    return Subject(FFTConvolve(mode="full"), [signal, response], [BATCH_AND_LENGTH, {0: "batch", -1: "taps"}])


def ta_pitchshift() -> Subject:
    from torchaudio.functional import pitch_shift

    return _of_any_length(Calling(lambda wave: pitch_shift(wave, RATE, n_steps=12)), sound(2, RATE))


def ta_mvdr() -> Subject:
    from torchaudio.transforms import PSD, InverseSpectrogram, SoudenMVDR, Spectrogram

    def beamform(microphones: Tensor, *, analyse, covariance, beamformer, synthesise) -> Tensor:
        spectra = analyse(microphones)
        is_speech = spectra.abs().mean(dim=1).sigmoid()
        speech, noise = covariance(spectra, is_speech), covariance(spectra, 1 - is_speech)
        return synthesise(beamformer(spectra, speech, noise, reference_channel=0))

    model = Calling(
        beamform,
        analyse=Spectrogram(n_fft=512, power=None),
        covariance=PSD(),
        beamformer=SoudenMVDR(),
        synthesise=InverseSpectrogram(n_fft=512),
    )
    return _of_any_length(model, sound(2, 4, RATE))


def ta_hdemucs() -> Subject:
    from torchaudio.models import HDemucs

    model = HDemucs(sources=["voice", "rest"], channels=8, nfft=1024, depth=4, dconv_depth=1)
    return _of_any_length(model, sound(2, 2, 22050))


def htdemucs() -> Subject:
    from demucs.htdemucs import HTDemucs

    model = HTDemucs(["voice", "rest"], channels=16, dconv_mode=0, t_layers=1, segment=1, use_train_segment=False)
    return _of_any_length(model, sound(2, 2, 44100))


def openunmix() -> Subject:
    from openunmix.model import OpenUnmix, Separator

    targets = {name: OpenUnmix(nb_bins=513, hidden_size=32, nb_layers=1) for name in ("voice", "rest")}
    return _of_any_length(Separator(targets, niter=0, n_fft=1024, n_hop=512), sound(2, 2, RATE))


def _vocos(padding: str) -> Subject:
    skip_package_init("vocos")
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    backbone = VocosBackbone(input_channels=100, dim=128, intermediate_dim=384, num_layers=2)
    head = ISTFTHead(dim=128, n_fft=1024, hop_length=256, padding=padding)
    return _of_any_length(nn.Sequential(backbone, head), torch.randn(2, 100, 200))


def vocos() -> Subject:
    return _vocos("same")


def vocos_center() -> Subject:
    return _vocos("center")


def julius_fftconv() -> Subject:
    from julius import FFTConv1d

    return _of_any_length(FFTConv1d(4, 4, kernel_size=1024), sound(2, 4, 2 * RATE))


def nnaudio_mel() -> Subject:
    from nnAudio.features import MelSpectrogram

    model = MelSpectrogram(sr=RATE, n_fft=1024, win_length=80, hop_length=256, verbose=False)
    return _of_any_length(model, sound(2, 3 * RATE))


def asteroid_stft() -> Subject:
    from asteroid_filterbanks import make_enc_dec

    encoder, decoder = make_enc_dec("stft", n_filters=512, kernel_size=512, stride=128)
    return _of_any_length(nn.Sequential(encoder, decoder), sound(2, 1, 2 * RATE))


def speechbrain_fbank() -> Subject:
    from speechbrain.lobes.features import Fbank

    return _of_any_length(Fbank(n_mels=80), sound(2, 3 * RATE))


def auraloss_mrstft() -> Subject:
    from auraloss.freq import MultiResolutionSTFTLoss

    return _of_any_length(MultiResolutionSTFTLoss(), sound(2, 1, RATE), sound(2, 1, RATE))


def dasp_compressor() -> Subject:
    from dasp_pytorch.functional import compressor

    knobs = {"threshold_db": -24, "ratio": 4, "attack_ms": 10, "release_ms": 50, "knee_db": 6, "makeup_gain_db": 3}

    def compress(wave: Tensor) -> Tensor:
        return compressor(wave, 44100, **{name: wave.new_full(wave.shape[:1], at) for name, at in knobs.items()})

    return _of_any_length(Calling(compress), sound(2, 1, 16384))


def whisper_tiny() -> Subject:
    """The whole encoder with its real weights, after a log-mel front end from torchaudio."""
    from torchaudio.transforms import MelSpectrogram
    from transformers import WhisperModel

    def encode(wave: Tensor, *, mel, encoder) -> Tensor:
        levels = torch.log10(mel(wave)[..., :-1].clamp_min(1e-10))
        floor = levels.amax(dim=(-2, -1), keepdim=True) - 8
        return encoder((levels.maximum(floor) + 4) / 4).last_hidden_state

    mel = MelSpectrogram(RATE, n_fft=400, hop_length=160, n_mels=80, norm="slaney", mel_scale="slaney")
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Subject(Calling(encode, mel=mel, encoder=encoder), [sound(1, 30 * RATE)])


def wav2vec2() -> Subject:
    """Real weights, up to the first transformer layer."""
    from transformers import Wav2Vec2Model, logging

    logging.set_verbosity_error()  # it would list each layer that is left out

    model = Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h", num_hidden_layers=1)
    return _of_any_length(model, sound(1, 2 * RATE))


MODELS = [
    ta_melspectrogram, ta_griffinlim, ta_fftconvolve, ta_pitchshift, ta_mvdr, ta_hdemucs, htdemucs, openunmix, vocos,
    vocos_center, julius_fftconv, nnaudio_mel, asteroid_stft, speechbrain_fbank, auraloss_mrstft, dasp_compressor,
    whisper_tiny, wav2vec2,
]  # fmt: skip
