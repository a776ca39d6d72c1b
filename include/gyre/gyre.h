/* Gyre compiles a whole training loop into one program. This header brings in all of it. */
#ifndef GYRE_H
#define GYRE_H

#include "gyre/array.h"
#include "gyre/base.h"
#include "gyre/checkpoint.h"
#include "gyre/context.h"
#include "gyre/control.h"
#include "gyre/controller.h"
#include "gyre/data.h"
#include "gyre/dataset.h"
#include "gyre/file.h"
#include "gyre/fit.h"
#include "gyre/grad.h"
#include "gyre/iterator.h"
#include "gyre/layers.h"
#include "gyre/linalg.h"
#include "gyre/losses.h"
#include "gyre/metrics.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/optimizer.h"
#include "gyre/program.h"
#include "gyre/replicas.h"
#include "gyre/rnn.h"
#include "gyre/slices.h"
#include "gyre/summary.h"
#include "gyre/trace.h"
#include "gyre/train.h"
#include "gyre/variable.h"

#endif
