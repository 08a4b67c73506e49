/* A report in Prometheus's text format. */
#pragma once

#include "lib/observe/report.h"

void ph_prometheus_print(struct ph_output *output, const struct ph_report *report);
