// The one point that every op called from Python passes through.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>

#include "eager/op.h"
#include "python/eager_scope.h"

namespace tfenv_python {

namespace nb = nanobind;

// Turns numbers, lists and arrays among the inputs into Tensors, and then:
//  - if the scope has an observer, returns `observer(name, inputs, attrs)`, called unobserved;
//  - else if an input is an Operand but no Tensor, returns its `_dispatch(name, inputs, attrs)`;
//  - else runs the op.
// The result is one Tensor, or a tuple if the op has any other number of outputs.
nb::object Dispatch(const tfenv_core::OpDef& op, PyObject* const* inputs, size_t count,
                    const tfenv_core::Attrs& attrs);

// Dispatch's last step: runs the op on the scope's executor and context, unobserved.
void RunInScope(const CurrentScope& scope, const tfenv_core::OpDef& op,
                const tfenv_core::Tensors& inputs, const tfenv_core::Attrs& attrs,
                tfenv_core::Tensors* outputs);

// One Tensor, or a tuple of any other number.
nb::object WrapOutputs(tfenv_core::Tensors& outputs);

// Raises NotFoundError if there is none.
const tfenv_core::OpDef& OpNamed(std::string_view name);

}  // namespace tfenv_python
