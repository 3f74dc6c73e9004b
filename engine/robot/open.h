/* Opens a job's robot data as its config says, and fits its GR00T model to it. */
#pragma once

#include "engine/job.h"

typedef enum { READ_TO_TRAIN, READ_TO_EVALUATE, READ_TO_AUDIT, READ_TO_PLAN } RobotPurpose;

bool job_is_robot(const Job *job);
/* Sets job->robot. It fails on all ranks if it fails on one, and so does the next. */
bool job_read_robot(Job *job, RobotPurpose purpose, Error *err);
/* Remakes the model for the data, if that has been read, and to train for the tune_ options. */
bool job_set_up_robot_model(Job *job, bool trains, Error *err);
/* The room that one sample takes in a micro-batch. */
int64_t job_robot_tokens(const Job *job);

/* For a model's folder that need not have its weights. */
bool robot_download_for(const Config *config, const char *model_dir, Error *err);
