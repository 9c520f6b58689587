// All that recording a model needs: the ops, layers, optimizers, cells and stock recipes.
// Mistakes throw a std::runtime_error. docs/builder.md is the guide.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/builder/convolution.h"
#include "compiler/builder/layers.h"
#include "compiler/builder/optimizers.h"
#include "compiler/builder/ragged.h"
#include "compiler/builder/sampling.h"
#include "compiler/builder/scan.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "models/cells.h"
#include "models/roles.h"
#include "models/stock.h"
#include "support/files.h"
