// Device memory from C#, through P/Invoke, with no GPU.
//
//     mcs Buffers.cs
//     cuvet run mono Buffers.exe          # prints ok
//     cuvet run mono Buffers.exe --bug    # leaves the buffer to a finalizer, whose thread has no context
using System;
using System.Runtime.InteropServices;
using System.Threading;

static class Cuda {
    [DllImport("cuda")] public static extern int cuInit(uint flags);
    [DllImport("cuda")] public static extern int cuDevicePrimaryCtxRetain(out IntPtr context, int device);
    [DllImport("cuda")] public static extern int cuDevicePrimaryCtxRelease_v2(int device);
    [DllImport("cuda")] public static extern int cuCtxSetCurrent(IntPtr context);
    [DllImport("cuda")] public static extern int cuMemAlloc_v2(out ulong address, ulong size);
    [DllImport("cuda")] public static extern int cuMemsetD8_v2(ulong address, byte value, ulong size);
    [DllImport("cuda")] public static extern int cuMemcpyDtoH_v2(byte[] to, ulong from, ulong size);
    [DllImport("cuda")] public static extern int cuMemFree_v2(ulong address);

    public static void Check(int status) {
        if (status != 0) throw new InvalidOperationException($"CUDA error {status}");
    }
}

sealed class DeviceBuffer : IDisposable {
    const ulong Size = 4096;
    readonly ulong address;

    public DeviceBuffer(byte value) {
        Cuda.Check(Cuda.cuMemAlloc_v2(out address, Size));
        Cuda.Check(Cuda.cuMemsetD8_v2(address, value, Size));
    }

    public byte[] Read() {
        var bytes = new byte[Size];
        Cuda.Check(Cuda.cuMemcpyDtoH_v2(bytes, address, Size));
        return bytes;
    }

    // Runs on the thread that owns the buffer, where its context is current.
    public void Dispose() {
        Release();
        GC.SuppressFinalize(this);
    }

    // Runs on the garbage collector's thread, where no context is current.
    ~DeviceBuffer() => Release();

    void Release() {
        Cuda.cuMemsetD8_v2(address, 0, Size);
        Cuda.cuMemFree_v2(address);
    }
}

static class Program {
    static void UseBuffer(IntPtr context, bool dispose) {
        Cuda.Check(Cuda.cuCtxSetCurrent(context));
        var buffer = new DeviceBuffer(7);
        Console.WriteLine(Array.TrueForAll(buffer.Read(), value => value == 7) ? "ok" : "wrong bytes");
        if (dispose) buffer.Dispose();
    }

    static void Main(string[] arguments) {
        Cuda.Check(Cuda.cuInit(0));
        Cuda.Check(Cuda.cuDevicePrimaryCtxRetain(out IntPtr context, 0));
        // Once this thread has ended, no stack can keep the buffer alive.
        var user = new Thread(() => UseBuffer(context, dispose: Array.IndexOf(arguments, "--bug") < 0));
        user.Start();
        user.Join();
        GC.Collect();
        GC.WaitForPendingFinalizers();
        Cuda.Check(Cuda.cuDevicePrimaryCtxRelease_v2(0));
    }
}
