// TensorFlow's mapping from errno to status code. The names under #ifdef are not in every libc.
#include <cerrno>

#include "base/status.h"

namespace tfenv_core {
namespace {

// On Windows, Python's errno module has Winsock's numbers for these. No C library reaches so high.
Code CodeForWinsockErrno(int error_number) {
  switch (error_number) {
    case 10038:  // ENOTSOCK
    case 10039:  // EDESTADDRREQ
    case 10041:  // EPROTOTYPE
    case 10042:  // ENOPROTOOPT
      return Code::kInvalidArgument;
    case 10060:  // ETIMEDOUT
      return Code::kDeadlineExceeded;
    case 10037:  // EALREADY
    case 10049:  // EADDRNOTAVAIL
      return Code::kAlreadyExists;
    case 10055:  // ENOBUFS
    case 10068:  // EUSERS
    case 10069:  // EDQUOT
      return Code::kResourceExhausted;
    case 10048:  // EADDRINUSE
    case 10056:  // EISCONN
    case 10057:  // ENOTCONN
    case 10058:  // ESHUTDOWN
      return Code::kFailedPrecondition;
    case 10070:  // ESTALE
      return Code::kAborted;
    case 10043:  // EPROTONOSUPPORT
    case 10044:  // ESOCKTNOSUPPORT
    case 10045:  // EOPNOTSUPP
    case 10046:  // EPFNOSUPPORT
    case 10047:  // EAFNOSUPPORT
      return Code::kUnimplemented;
    case 10035:  // EWOULDBLOCK
    case 10050:  // ENETDOWN
    case 10051:  // ENETUNREACH
    case 10052:  // ENETRESET
    case 10053:  // ECONNABORTED
    case 10054:  // ECONNRESET
    case 10061:  // ECONNREFUSED
    case 10064:  // EHOSTDOWN
    case 10065:  // EHOSTUNREACH
      return Code::kUnavailable;
    default:
      return Code::kUnknown;
  }
}

}  // namespace

Code CodeForErrno(int error_number) {
  // One number on Linux and two elsewhere, so it cannot be a case label.
  if (error_number == ENOTSUP) return Code::kUnimplemented;
  switch (error_number) {
    case 0:
      return Code::kOk;
    case ECANCELED:
      return Code::kCancelled;
    case E2BIG:
    case EFAULT:
    case EINVAL:
    case ENOTTY:
    case ESPIPE:
    case EDOM:
    case ENAMETOOLONG:
    case EILSEQ:
    case ENOTSOCK:
    case EDESTADDRREQ:
    case EPROTOTYPE:
    case ENOPROTOOPT:
#ifdef ENOSTR
    case ENOSTR:
#endif
      return Code::kInvalidArgument;
    case ETIMEDOUT:
#ifdef ETIME
    case ETIME:
#endif
      return Code::kDeadlineExceeded;
    case ENOENT:
    case ESRCH:
    case ENXIO:
    case ENODEV:
      return Code::kNotFound;
    case EEXIST:
    case EADDRNOTAVAIL:
    case EALREADY:
      return Code::kAlreadyExists;
    case EPERM:
    case EACCES:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOMEM:
    case ENFILE:
    case EMFILE:
    case ENOSPC:
    case EMLINK:
    case ENOBUFS:
#ifdef ENODATA
    case ENODATA:
#endif
#ifdef ENOSR
    case ENOSR:
#endif
#ifdef EUSERS
    case EUSERS:
#endif
#ifdef EDQUOT
    case EDQUOT:
#endif
      return Code::kResourceExhausted;
    case EBADF:
    case ECHILD:
    case EBUSY:
    case ENOTDIR:
    case EISDIR:
    case ETXTBSY:
    case EPIPE:
    case ENOTEMPTY:
    case EADDRINUSE:
    case EISCONN:
    case ENOTCONN:
#ifdef ENOTBLK
    case ENOTBLK:
#endif
#ifdef ESHUTDOWN
    case ESHUTDOWN:
#endif
      return Code::kFailedPrecondition;
    case EDEADLK:
#ifdef ESTALE
    case ESTALE:
#endif
      return Code::kAborted;
    case EFBIG:
    case ERANGE:
    case EOVERFLOW:
      return Code::kOutOfRange;
    case EXDEV:
    case ENOSYS:
    case EPROTONOSUPPORT:
    case EOPNOTSUPP:
    case EAFNOSUPPORT:
#ifdef ESOCKTNOSUPPORT
    case ESOCKTNOSUPPORT:
#endif
#ifdef EPFNOSUPPORT
    case EPFNOSUPPORT:
#endif
      return Code::kUnimplemented;
    case EINTR:
    case EAGAIN:
    case ENOLCK:
    case ENOLINK:
    case ENETDOWN:
    case ENETUNREACH:
    case ENETRESET:
    case ECONNABORTED:
    case ECONNRESET:
    case ECONNREFUSED:
    case EHOSTUNREACH:
#ifdef ENONET
    case ENONET:
#endif
#ifdef EHOSTDOWN
    case EHOSTDOWN:
#endif
      return Code::kUnavailable;
    default:
      return CodeForWinsockErrno(error_number);
  }
}

}  // namespace tfenv_core
