"""A path in S3. Only `storage.locate` imports this, since it needs the s3 extra."""

from upath.implementations.cloud import S3Path


class PortableS3Path(S3Path):
    def unlink(self, missing_ok: bool = False) -> None:
        """s3fs would use the request for many objects, which has a checksum that many stores reject."""
        if not (missing_ok or self.exists()):
            raise FileNotFoundError(str(self))
        self.fs.rm_file(self.path)
