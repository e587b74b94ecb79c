/* Telling people what they have in place of a model. */
#include "core/integers.h"
#include "onnx/source.h"

#define LFS_POINTER "version https://git-lfs"

static const struct {
    size_t offset;
    const char *magic, *format;
} signatures[] = {
    {0, LFS_POINTER, "a Git LFS pointer (`git lfs pull` fetches the file itself)"},
    {0, "PK\x03\x04", "a zip archive (as PyTorch and Keras checkpoints are)"},
    {0, "\x1f\x8b", "a gzip archive"},
    {257, "ustar", "a tar archive"},
    {8, "{\"", "a safetensors file, which holds weights and no graph"},
    {0, "GGUF", "a GGUF file"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89HDF", "an HDF5 file"},
    {4, "ORTM", "in ONNX Runtime's own .ort format"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "\x80\x02", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x80\x05", "a Python pickle"},
    {0, "ir_version:", "in protobuf's text format"},
};

static bool has_at(cf_bytes bytes, size_t offset, const char *magic) {
    size_t length = strlen(magic);
    return bytes.size >= offset + length && memcmp(bytes.at + offset, magic, length) == 0;
}

static const char *guess_text(cf_bytes bytes) {
    size_t start = has_at(bytes, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (start < bytes.size && bytes.at[start] && strchr(" \t\r\n", bytes.at[start]))
        start++;
    if (has_at(bytes, start, "<?xml")) return "an XML document (perhaps a server's error)";
    if (has_at(bytes, start, "<")) return "an HTML page (perhaps of a failed download)";
    if (has_at(bytes, start, "{")) return "a JSON document";
    return NULL;
}

bool cf_is_lfs_pointer(cf_bytes bytes) {
    enum { LONGEST_POINTER = 1024 }; /* So the first page of real weights is not touched. */
    return bytes.size <= LONGEST_POINTER && has_at(bytes, 0, LFS_POINTER);
}

const char *cf_guess_format(cf_bytes bytes) {
    if (bytes.size == 0) return "empty";
    for (size_t i = 0; i < CF_COUNT(signatures); i++)
        if (has_at(bytes, signatures[i].offset, signatures[i].magic)) return signatures[i].format;
    return guess_text(bytes);
}
