"""Writes one small synthetic picture in each DICOM compression, with pydicom.

Needs pydicom, numpy, pillow, imagecodecs, pyjpegls and pylibjpeg-openjpeg.
"""

from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmwrite, encaps, uid
from pydicom.dataset import FileMetaDataset

FIXTURES = Path(__file__).parent / "fixtures"
ROWS, COLUMNS = np.mgrid[:20, :24]
SHADES = (COLUMNS * 6 + ROWS**2 // 4).astype(np.uint8)


def image(pixels: np.ndarray, colours: str, bits: int) -> Dataset:
    """An uncompressed image."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(pixels, colours, bits, generate_instance_uid=False)
    dataset.SOPInstanceUID = "1.2.3"
    return dataset


def save(name: str, dataset: Dataset, syntax: uid.UID, frame: bytes | None = None) -> None:
    """Writes it in that syntax; `frame` is for those that pydicom cannot compress to."""
    if frame is not None:
        dataset.PixelData = encaps.encapsulate([frame], fragments_per_frame=2)
        dataset["PixelData"].VR = "OB"
    elif syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    elif not syntax.is_little_endian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(FIXTURES / f"{name}.dcm", dataset, enforce_file_format=True)


def main() -> None:
    """Writes every fixture."""
    deep = SHADES.astype(np.uint16) * 16
    signed = deep.astype(np.int16) - 2000
    rgb = np.dstack([SHADES] * 3)
    for name, syntax in [("rle", uid.RLELossless), ("jpeg-ls", uid.JPEGLSLossless)]:
        save(name, image(deep, "MONOCHROME2", 12), syntax)
        save(f"{name}-signed", image(signed, "MONOCHROME2", 16), syntax)
    save("rle-rgb", image(rgb, "RGB", 8), uid.RLELossless)
    save("deflated", image(deep, "MONOCHROME2", 12), uid.DeflatedExplicitVRLittleEndian)
    save("big-endian", image(deep, "MONOCHROME2", 12), uid.ExplicitVRBigEndian)
    for name, pixels in [("jpeg-2000", deep), ("jpeg-2000-signed", signed)]:
        frame = imagecodecs.jpeg2k_encode(pixels, level=0, codecformat="j2k", bitspersample=12)
        save(name, image(pixels, "MONOCHROME2", 12), uid.JPEG2000Lossless, frame)
    jpeg = imagecodecs.jpeg8_encode
    lossless = jpeg(deep, lossless=True, predictor=1, bitspersample=12)
    save("jpeg-lossless", image(deep, "MONOCHROME2", 12), uid.JPEGLosslessSV1, lossless)
    save("jpeg-12", image(deep, "MONOCHROME2", 12), uid.JPEGExtended12Bit, jpeg(deep, 98, bitspersample=12))
    save("jpeg-rgb", image(rgb, "RGB", 8), uid.JPEGBaseline8Bit, jpeg(rgb, 98, outcolorspace="rgb"))
    save("jpeg-ybr", image(rgb, "YBR_FULL", 8), uid.JPEGBaseline8Bit, jpeg(rgb, 98))


if __name__ == "__main__":
    main()
