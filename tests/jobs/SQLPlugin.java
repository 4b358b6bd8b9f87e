package com.nvidia.spark;

import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;

/** Stands in for the RAPIDS plugin, which needs a GPU. It shows only that Spark loaded it. */
public class SQLPlugin implements SparkPlugin {
  @Override
  public DriverPlugin driverPlugin() {
    System.out.println("stand-in plugin loaded in the driver");
    return null;
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    System.out.println("stand-in plugin loaded in an executor");
    return null;
  }
}
