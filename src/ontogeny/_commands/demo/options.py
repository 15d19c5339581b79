from ontogeny._schema.options import CacheOptions, DeviceOptions, FolderOptions, WorkerOptions


class DemoOptions(FolderOptions, DeviceOptions, WorkerOptions, CacheOptions):
    """The options of `demo`.

    ontogeny demo --out first-look
    """
