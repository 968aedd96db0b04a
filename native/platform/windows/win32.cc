#include "platform/windows/win32.h"

#include <cerrno>
#include <iterator>
#include <utility>

#include "platform/wtf8.h"

namespace tfenv_core::platform {
namespace {

std::string WindowsErrorText(DWORD error) {
  wchar_t buffer[512];
  constexpr DWORD kOneLineFromSystem =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const DWORD length = FormatMessageW(kOneLineFromSystem, nullptr, error, 0, buffer,
                                      static_cast<DWORD>(std::size(buffer)), nullptr);
  const std::wstring_view text(buffer, length);
  const size_t last = text.find_last_not_of(L" .\r\n");
  if (last == std::wstring_view::npos) return "Windows error " + std::to_string(error);
  return FromWide(text.substr(0, last + 1));
}

}  // namespace

std::wstring ToWide(std::string_view text) {
  const std::u16string units = Wtf8ToUtf16(text);
  return std::wstring(units.begin(), units.end());
}

std::string FromWide(std::wstring_view text) {
  return Utf16ToWtf8(std::u16string(text.begin(), text.end()));
}

int ErrnoForWindowsError(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_BAD_PATHNAME:
    case ERROR_NO_MORE_FILES:
    case ERROR_MOD_NOT_FOUND:
    case ERROR_PROC_NOT_FOUND:
    case ERROR_ENVVAR_NOT_FOUND:
      return ENOENT;
    case ERROR_NOT_READY:
    case ERROR_DEV_NOT_EXIST:
      return ENODEV;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return EEXIST;
    // Python too reports a file that another process holds as a PermissionError.
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
    case ERROR_DELETE_PENDING:
    case ERROR_CANNOT_MAKE:
    case ERROR_CANT_ACCESS_FILE:
    case ERROR_CURRENT_DIRECTORY:
    case ERROR_NETWORK_ACCESS_DENIED:
    case ERROR_UNABLE_TO_REMOVE_REPLACED:
      return EACCES;
    case ERROR_PRIVILEGE_NOT_HELD:
      return EPERM;
    case ERROR_WRITE_PROTECT:
      return EROFS;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case 1295:  // ERROR_DISK_QUOTA_EXCEEDED, which MinGW lacks.
      return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
    case ERROR_NOT_ENOUGH_QUOTA:
    case ERROR_NO_SYSTEM_RESOURCES:
    case ERROR_WORKING_SET_QUOTA:
      return ENOMEM;
    case ERROR_MAX_THRDS_REACHED:
    case ERROR_NO_PROC_SLOTS:
      return EAGAIN;
    case ERROR_TOO_MANY_OPEN_FILES:
      return EMFILE;
    case ERROR_TOO_MANY_LINKS:
      return EMLINK;
    case ERROR_FILE_TOO_LARGE:
      return EFBIG;
    case ERROR_ARITHMETIC_OVERFLOW:
      return EOVERFLOW;
    case ERROR_DIRECTORY:
      return ENOTDIR;
    case ERROR_DIR_NOT_EMPTY:
      return ENOTEMPTY;
    case ERROR_INVALID_HANDLE:
      return EBADF;
    case ERROR_BUSY:
    case ERROR_PATH_BUSY:
    case ERROR_PIPE_BUSY:
      return EBUSY;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
    case ERROR_PIPE_NOT_CONNECTED:
      return EPIPE;
    case ERROR_INVALID_FUNCTION:
    case ERROR_INVALID_PARAMETER:
    case ERROR_INVALID_NAME:
    case ERROR_NEGATIVE_SEEK:
    case ERROR_NOT_A_REPARSE_POINT:
      return EINVAL;
    case ERROR_SEEK_ON_DEVICE:
      return ESPIPE;
    case ERROR_NOACCESS:
      return EFAULT;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_BUFFER_OVERFLOW:
      return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION:
      return EILSEQ;
    case ERROR_CANT_RESOLVE_FILENAME:
      return ELOOP;
    case ERROR_BAD_EXE_FORMAT:
      return ENOEXEC;
    case ERROR_NOT_SAME_DEVICE:
      return EXDEV;
    case ERROR_CALL_NOT_IMPLEMENTED:
      return ENOSYS;
    case ERROR_NOT_SUPPORTED:
      return EOPNOTSUPP;
    case ERROR_OPERATION_ABORTED:
    case ERROR_CANCELLED:
      return ECANCELED;
    case ERROR_TIMEOUT:
    case ERROR_SEM_TIMEOUT:
    case WAIT_TIMEOUT:
      return ETIMEDOUT;
    case ERROR_NETNAME_DELETED:
      return ECONNRESET;
    case ERROR_NETWORK_UNREACHABLE:
      return ENETUNREACH;
    default:
      return EIO;
  }
}

Status WindowsStatus(DWORD error, std::string_view operation, std::string_view path,
                     std::string_view second_path) {
  ErrorDetail detail;
  detail.error_number = ErrnoForWindowsError(error);
  detail.windows_error = static_cast<int>(error);
  detail.code = CodeForErrno(detail.error_number);
  detail.message = std::string(operation) + ": " + WindowsErrorText(error);
  detail.path = path;
  detail.second_path = second_path;
  return Status(std::move(detail));
}

GroupSizes ProcessorGroupSizes() {
  GroupSizes sizes;
  const WORD groups = GetActiveProcessorGroupCount();
  for (WORD group = 0; group < groups; ++group) {
    sizes.push_back(static_cast<int>(GetActiveProcessorCount(group)));
  }
  return sizes;
}

}  // namespace tfenv_core::platform
