from jointrank.gpu.cuda import CudaDevice


class GpuEngine:
    def __init__(self, device: int = 0) -> None:
        self.device = CudaDevice(device)
