// Atomic writes: a temporary file beside the target, renamed over it at the end.
#include <cerrno>
#include <utility>

#include "env/file_env.h"
#include "env/temp.h"

namespace tfenv_core {
namespace {

class ReplacementFile final : public File {
 public:
  ReplacementFile(std::string name, std::shared_ptr<FileSystem> file_system, std::string target,
                  const AtomicOptions& options)
      : File(std::move(name)),
        file_system_(std::move(file_system)),
        target_(std::move(target)),
        options_(options) {}

  Status Start(const FileStatistics* old) {
    const PathSyntax syntax = file_system_->syntax();
    // Until it has the old file's owner and permissions, nobody else may open it.
    const int permissions = old != nullptr && old->permissions ? 0600 : options_.permissions;
    const std::string prefix = "." + std::string(Shortened(syntax.LastName(target_))) + ".";
    TFENV_RETURN_IF_ERROR(Named(CreateUnderFreshName(
        syntax.Join(syntax.Parent(target_), prefix), ".tmp", &temporary_,
        [&](const std::string& path) {
          return file_system_->Open(path, OpenMode::ForNewFile(permissions), &file_);
        })));
    const Status status = old != nullptr ? file_system_->CopyAccess(target_, *file_) : Status();
    if (status.ok() || status.code() == Code::kNotFound) return {};
    Discard();
    return Named(status);
  }

  Status Size(uint64_t* size) override { return Named(file_->Size(size)); }
  Status Write(std::string_view data) override { return Named(file_->Write(data)); }
  bool CanSeek() const override { return file_->CanSeek(); }
  Status Seek(uint64_t offset) override { return Named(file_->Seek(offset)); }
  Status Tell(uint64_t* offset) override { return Named(file_->Tell(offset)); }
  Status Truncate(uint64_t length) override { return Named(file_->Truncate(length)); }
  Status Flush() override { return Named(file_->Flush()); }
  Status Sync() override { return Named(file_->Sync()); }
  size_t WriteBufferBytes() const override { return file_->WriteBufferBytes(); }
  std::optional<platform::FileHandle> handle() const override { return file_->handle(); }

  Status Close() override {
    Status status = options_.durable ? MeasuredSync([&] { return file_->Sync(); }) : Status();
    if (status.ok()) status = std::exchange(file_, nullptr)->Close();
    if (status.ok()) status = file_system_->Rename(temporary_, target_, options_.overwrite);
    if (!status.ok()) {
      Discard();
      return Named(status);
    }
    return options_.durable ? Named(SyncEntry(*file_system_, target_)) : Status();
  }

  void Discard() override {
    if (file_ != nullptr) std::exchange(file_, nullptr)->Discard();
    file_system_->RemoveFile(temporary_).IgnoreError();
  }

 private:
  // Leaves room for the random part in a name of 255 bytes, and cuts between characters.
  static std::string_view Shortened(std::string_view name) {
    size_t length = 100;
    while (length > 0 && length < name.size() && (name[length] & 0xC0) == 0x80) --length;
    return name.substr(0, length);
  }

  // The user has never heard of the temporary file.
  Status Named(const Status& status) const { return WithPaths(status, name()); }

  const std::shared_ptr<FileSystem> file_system_;
  const std::string target_;
  const AtomicOptions options_;
  std::string temporary_;
  std::unique_ptr<File> file_;
};

Status OpenAtomically(const std::shared_ptr<FileSystem>& file_system, const std::string& path,
                      const AtomicOptions& options, std::unique_ptr<File>* file) {
  if (path.empty()) return ErrnoStatus(ENOENT, "open", path);
  FileStatistics old;
  const Status found =
      options.overwrite ? file_system->Stat(path, &old) : file_system->StatEntry(path, &old);
  if (found.ok() && !options.overwrite) return ErrnoStatus(EEXIST, "open", path);
  // Credentials for an object store may allow writing alone.
  if (!found.ok() && found.code() != Code::kNotFound && found.code() != Code::kPermissionDenied) {
    return found;
  }
  if (old.is_directory || file_system->syntax().IsSeparator(path.back())) {
    return ErrnoStatus(EISDIR, "open", path);
  }
  // Renaming over /dev/null or a pipe would destroy it.
  if (old.is_special) return file_system->Open(path, OpenMode::ForWriting(), file);

  TFENV_RETURN_IF_ERROR(file_system->OpenReplacement(path, options.overwrite, file));
  if (*file != nullptr) return {};
  std::string target;
  TFENV_RETURN_IF_ERROR(file_system->FollowLinks(path, &target));
  auto replacement = std::make_unique<ReplacementFile>(path, file_system, target, options);
  TFENV_RETURN_IF_ERROR(replacement->Start(found.ok() ? &old : nullptr));
  *file = std::move(replacement);
  return {};
}

}  // namespace

Status FileEnv::NewAtomicFile(const std::string& path, const AtomicOptions& options,
                              std::unique_ptr<WritableFile>* file) {
  std::shared_ptr<FileSystem> file_system;
  TFENV_RETURN_IF_ERROR(Find(path, &file_system));
  std::unique_ptr<File> opened;
  TFENV_RETURN_IF_ERROR(OpenAtomically(file_system, path, options, &opened));
  *file = std::make_unique<WritableFile>(std::move(opened), WritableFile::IfAbandoned::kDiscard);
  return {};
}

}  // namespace tfenv_core
