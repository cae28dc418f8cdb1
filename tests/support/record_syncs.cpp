// Preloaded into a server, this records what each sync makes durable, in the folder $SYNC_RECORDS.
//
// Record N is the file "N.INODE". It holds a file's bytes, or a folder's names with their inodes.
// The length of the file "count" is the number of records that are complete.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>

namespace fs = std::filesystem;

static std::mutex turn;
static int records = 0;

// A second name keeps an inode's number from being used again.
static ino_t hold(const fs::path& file, const fs::path& folder) {
    struct stat status = {};
    stat(file.c_str(), &status);
    const fs::path name = folder / ("held-" + std::to_string(status.st_ino));
    linkat(AT_FDCWD, file.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW);
    return status.st_ino;
}

// Closing a second descriptor of the database would drop SQLite's locks, so its own is read.
static std::string contents(int descriptor, const fs::path& file, size_t size) {
    const bool is_readable = (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_WRONLY;
    const int source = is_readable ? descriptor : open(file.c_str(), O_RDONLY);
    std::string bytes(size, 0);
    bytes.resize(pread(source, bytes.data(), size, 0));
    if (!is_readable) close(source);
    return bytes;
}

static int record(int descriptor) {
    const std::lock_guard<std::mutex> one_at_a_time(turn);
    const fs::path folder = getenv("SYNC_RECORDS");
    const fs::path file = "/proc/self/fd/" + std::to_string(descriptor);
    struct stat status;
    if (fstat(descriptor, &status)) return -1;
    std::string durable;
    if (S_ISDIR(status.st_mode)) {
        for (const auto& entry : fs::directory_iterator(file)) {
            durable += std::to_string(hold(entry.path(), folder));
            durable += entry.is_directory() ? " folder " : " file ";
            durable += entry.path().filename().string() + "\n";
        }
    } else {
        hold(file, folder);
        durable = contents(descriptor, file, status.st_size);
    }
    std::ofstream(folder / (std::to_string(++records) + "." + std::to_string(status.st_ino)))
        << durable;
    std::ofstream(folder / "count", std::ios::app) << '.';
    return 0;
}

extern "C" int fsync(int descriptor) { return record(descriptor); }
extern "C" int fdatasync(int descriptor) { return record(descriptor); }
