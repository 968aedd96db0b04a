// The shim: all that the library asks of an operating system.
//
// posix/ and windows/ implement these headers in twin files, and hold every OS header and OS #if.
// They only make the calls; buffering, retries and policy are written once, in env/.
// Text and paths are UTF-8 bytes on every OS (WTF-8 on Windows, so that any name round-trips).
#pragma once

#include "platform/clock.h"
#include "platform/file.h"
#include "platform/library.h"
#include "platform/pages.h"
#include "platform/process.h"
#include "platform/thread.h"
#include "platform/thread_list.h"
